"""A step, a difference or a message in one line."""

from datetime import timedelta
from typing import Any

from langgraph.constants import START

from chat.messages.message import preview, read
from checkpoints.execution.tasks import Task
from checkpoints.inspector.differences import Difference, place
from checkpoints.inspector.drawing import folds
from checkpoints.inspector.drawing.folds import shortened, start_of_json, summary
from checkpoints.inspector.drawing.values import task_values
from checkpoints.inspector.steps import Step, counted

MOST_GLIMPSES = 3
_LINE = 120
_SOURCES = {"input": "Input", "fork": "Run again from here"}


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


def task_glimpses(task: Task) -> list[str]:
    """Its argument, what it asked, and its result."""
    values = task_values(task)
    lines = [f"argument: {summary(values['argument'])}"] if "argument" in values else []
    lines += [summary(each["value"]) for each in task.interrupts]
    for channel, written in list(values.get("result", {}).items())[:MOST_GLIMPSES]:
        last = written[-1] if isinstance(written, list) and written else written
        lines.append(said(last) or f"{shortened(channel)} ← {start_of_json(written, _LINE)}")
    return lines


def only_starts(step: Step) -> bool:
    """Whether LangGraph only took in the input here, which another step shows."""
    return not step.changes and (step.source == "input" or step.nodes == [START] or not step.parent)


def title(step: Step, channel: str = "") -> str:
    """In the history of a `channel`, only the nodes that wrote it are named."""
    if only_starts(step):
        return "Start"
    if step.nodes == [START] or step.source == "update":  # a hosted turn or an import is an update
        found = [each for change in step.changes.values() for each in change]
        if found and all(each.kind == "added" and said(each.new) for each in found):
            return "Message"
        return "State edited" if step.source == "update" and step.parent else "Input"
    writers = counted(task.label for task in step.tasks_writing(channel))
    return _SOURCES.get(step.source or "") or writers or step.makers or "Checkpoint"


def duration(span: timedelta | None) -> str:
    if span is None:
        return ""
    seconds = span.total_seconds()
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 100 else str(timedelta(seconds=round(seconds)))
