"""What a person asks of a turn, and the checks of it that the API and the pages share."""

import uuid
from dataclasses import dataclass
from typing import Any

from chat.messages.parts import is_attachment, read_parts, stored_bytes, stored_hash, texts
from checkpoints.encoding.json import json_item
from threadfold.errors import Invalid
from threadfold.values import NONE
from workflows.conf import options
from workflows.limits import check_nesting

_STANDARD_TYPES = ("text", "image", "image_url", "file", "audio", "video", "text-plain")


@dataclass
class Turn:
    content: str | list[Any] | None = None  # text, or content blocks
    additional_context: list[dict[str, Any]] | None = None
    clarification_answer: dict[str, Any] | None = None
    resume_checkpoint_ts: str | None = None
    replace_message_id: str | None = None
    resume: Any = None  # an interrupt's answer, if it is not text
    interrupt_id: str | None = None
    go_on: bool = False  # from a breakpoint. The API calls it `continue`.
    input: Any = None  # the graph's own input, in place of a message
    # By default these three are taken over from an earlier run.
    config: dict[str, Any] | None = None
    context: dict[str, Any] | None = None  # the graph's `runtime.context`
    metadata: dict[str, Any] | None = None
    repeat: bool = False  # the sender accepts that work which may have been done is done again
    # Refuse to answer or go on if that has been done already, on any branch. The page may be out of date.
    first_answer: bool = False
    key: uuid.UUID | None = None  # a second turn with the same key gives the first one's run
    digest: str = ""  # of the request, which must be the same for the same key


def check_content(content: str | list[Any]) -> None:
    """A message is text, or content blocks in any spelling that `read_parts` knows."""
    if isinstance(content, list):
        check_json("content", content)
        for number, block in enumerate(content):
            _check_block(number, block)
    check_length(content)
    parts = read_parts(content, {})
    if not "".join(texts(parts)).strip() and all(part["type"] == "text" for part in parts):
        raise Invalid("The message is empty.", field="content")


def check_length(content: Any) -> None:
    if sum(map(len, texts(read_parts(content, {})))) > options.MAX_MESSAGE_LENGTH:
        limit = f"{options.MAX_MESSAGE_LENGTH:,} characters"
        raise Invalid(f"The message is longer than the limit of {limit}.", field="content")


def _check_block(number: int, block: Any) -> None:
    if not isinstance(block, str) and not (isinstance(block, dict) and isinstance(block.get("type"), str)):
        raise Invalid(f"Block {number} must be text, or an object with a type.", field="content")
    [part] = read_parts([block], {})
    if part["type"] == "non_standard" and isinstance(block, dict) and block["type"] in _STANDARD_TYPES:
        raise Invalid(f"Block {number}, of type {block['type']}, has no text, data or URL.", field="content")
    if is_attachment(part) and stored_hash(part):
        try:
            stored_bytes(part)
        except ValueError:
            raise Invalid(f"The data of block {number} is not base64.", field="content") from None


def check_json(field: str, value: Any) -> None:
    """Refuse JSON that LangGraph could not store in a checkpoint."""
    check_nesting(field, value)
    if not json_item(value).startswith((b"\0", NONE)):
        raise Invalid(f"{field} holds a lone surrogate, or an integer past 64 bits.", field=field)
