"""What a person asks of a turn."""

from dataclasses import dataclass
from typing import Any


@dataclass
class Turn:
    content: str | None = None
    additional_context: list[dict[str, Any]] | None = None
    clarification_answer: dict[str, Any] | None = None
    resume_checkpoint_ts: str | None = None
    replace_message_id: str | None = None
    resume: Any = None  # an interrupt's answer, if it is not text
    first_answer: bool = False  # refuse an answer if anything follows the question, on any branch
