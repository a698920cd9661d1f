"""Reading a turn as answers to interrupts."""

from typing import Any

from chat.engine.errors import InterruptClosed
from chat.engine.interrupts import answers_by_id
from chat.messages.approvals import approval_in
from chat.messages.parts import read_parts, texts
from chat.turns.request import Turn
from checkpoints.execution.answers import InterruptRequest
from checkpoints.execution.step import PendingStep
from threadfold.errors import Invalid


class NotADecision(Invalid):
    """An approval was sent something other than the decisions that it allows."""


def answers_in(turn: Turn, step: PendingStep | None) -> dict[str, Any]:
    """By interrupt id: the answers that a turn gives, all checked. Empty if it is an ordinary message."""
    requests = _answerable(turn, step) if step else []
    field, given = ("resume", turn.resume) if turn.content is None else ("content", _as_answer(turn.content))
    if not requests and not turn.interrupt_id and not isinstance(given, dict):
        return {}
    answers = answers_by_id({turn.interrupt_id: given} if turn.interrupt_id else given, requests)
    for request in (each for each in requests if str(each.id) in answers):
        if approval := approval_in(request.value, request.schema):
            try:
                approval.read(answers[str(request.id)])
            except ValueError as problem:
                raise NotADecision(str(problem), field=field) from None
    return answers


def _as_answer(content: str | list[Any]) -> str | list[Any]:
    """Blocks that hold only text are that text, or a graph that looks for "no" would not find it."""
    parts = read_parts(content, {})
    only_text = isinstance(content, list) and all(part["type"] == "text" for part in parts)
    return "".join(texts(parts)) if only_text else content


def _answerable(turn: Turn, step: PendingStep) -> list[InterruptRequest]:
    """The open interrupts. A turn that names their checkpoint can also change the answered ones."""
    # Text at the end of a branch is a new message, even if the last step there had its answers.
    is_text = turn.content is not None and not turn.interrupt_id
    if not turn.resume_checkpoint_ts or (is_text and not step.has_moved_on):
        return step.open_interrupts
    if not turn.first_answer:
        return [*step.open_interrupts, *(each.request for each in step.answers)]
    if step.has_moved_on if step.open_interrupts else step.answers:
        raise InterruptClosed
    return step.open_interrupts
