"""A step, a difference or a message in one line."""

from datetime import timedelta
from typing import Any

from chat.messages.message import preview, read
from checkpoints.inspector.differences import Difference, place
from checkpoints.inspector.drawing import folds
from checkpoints.inspector.drawing.folds import shortened, summary
from checkpoints.inspector.steps import Step

_LINE = 120
_SOURCES = {"input": "Input", "update": "State edited", "fork": "Run again from here"}


def said(data: Any) -> str | None:
    """What a message says. `None` for any other value."""
    message = read(data) if isinstance(data, dict) and "content" in data else None
    if message is None:
        return None
    calls = ", ".join(f"{call['name']} {summary(call['args'])}" for call in message.tool_calls)
    return (
        f"{shortened(message.type)}{' failed' * message.failed}: {preview(message.content or calls, _LINE)}"
    )


folds.describers.append(said)


def glimpse(difference: Difference) -> str:
    if difference.kind == "added" and (message := said(difference.new)):
        return message
    where = shortened(place(difference.path))
    if difference.line:
        return f"{where}, line {difference.line}"
    if difference.kind == "changed":
        return f"{where}: {shortened(summary(difference.old), 40)} → {summary(difference.new)}"
    return f"{where} = {summary(difference.new)}" if difference.kind == "added" else f"{where} removed"


def title(step: Step) -> str:
    if step.nodes == ["__start__"] and step.source == "loop":
        return "Start"
    if step.source == "update":  # also how a hosted turn or an import stores a message
        if step.parent is None:
            return "Start"
        found = [each for change in step.changes.values() for each in change]
        if found and all(each.kind == "added" and said(each.new) for each in found):
            return "Message"
    return _SOURCES.get(step.source or "") or step.makers or "Checkpoint"


def duration(span: timedelta | None) -> str:
    if span is None:
        return ""
    seconds = span.total_seconds()
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 100 else str(timedelta(seconds=round(seconds)))
