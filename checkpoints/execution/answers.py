"""The answers that were given to interrupts.

LangGraph keeps only a task's last interrupt. So a hosted run also stores each interrupt with its answer,
as one more pending write of the top-level checkpoint, which is copied and removed along with it.
Answers that an outside agent took are read from LangGraph's own writes.
"""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, fields
from typing import Any, NamedTuple

from langgraph.checkpoint.serde.types import INTERRUPT

from checkpoints.encoding.json import json_item, plain_item
from checkpoints.execution.nesting import interrupt_sources, stored_tasks
from checkpoints.execution.tasks import ANSWER
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from threadfold.records import Write

_SLOT = -100  # a write with a negative index replaces the task's earlier one


class InterruptRequest(NamedTuple):
    """What an interrupt asks."""

    id: Any
    value: Any
    schema: Any  # its `response_schema`


@dataclass
class Answer:
    interrupt_id: str
    value: Any  # what the interrupt asked
    schema: Any  # its `response_schema`
    answer: Any
    thread_ts: str  # the top-level checkpoint that waited for it
    given_at: str = ""  # sorts among checkpoint ids. Empty if an outside agent took it.
    run_id: str = ""

    @property
    def request(self) -> InterruptRequest:
        return InterruptRequest(self.interrupt_id, self.value, self.schema)

    def as_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("interrupt_id", "value", "answer", "thread_ts")}

    def as_write(self) -> Write:
        return Write("", f"answer:{self.interrupt_id}", _SLOT, ANSWER, json_item(asdict(self)))


def recorded(writes: Iterable[Write]) -> dict[str, Answer]:
    """By interrupt id: the answers that hosted runs stored among these writes, oldest first."""
    names = {each.name for each in fields(Answer)}
    stored = (plain_item(write.item) for write in writes if write.channel == ANSWER)
    answers = [Answer(**each) for each in stored if isinstance(each, dict) and each.keys() == names]
    return {str(each.interrupt_id): each for each in sorted(answers, key=lambda each: str(each.given_at))}


def schemas(writes: Iterable[Write]) -> dict[str, Any]:
    """By interrupt id: the `response_schema`, if any, of each interrupt among these writes."""
    stored = (plain_item(write.item) for write in writes if write.channel == INTERRUPT)
    asked = (each for listed in stored if isinstance(listed, list) for each in listed)
    return {str(each.get("id")): each.get("response_schema") for each in asked if isinstance(each, dict)}


def taken_outside(
    reader: Reader, header: CheckpointHeader, writes: list[Write], *, step_ended: bool
) -> Iterator[Answer]:
    """The answers at a checkpoint that no hosted run recorded: the last one of each task."""
    known = recorded(writes).keys()
    if schemas(writes).keys() <= known:
        return
    tasks = [
        each
        for each in stored_tasks(reader, header, writes)
        if (step_ended or each.task.finished) and not schemas(each.task.writes).keys() <= known
    ]
    for interrupt_id, source in interrupt_sources(tasks).items():
        inner = source.path[-1]
        for asked in inner.task.interrupts:
            if asked["id"] == interrupt_id and interrupt_id not in known and inner.resumes:
                schema = schemas(inner.task.writes).get(interrupt_id)
                yield Answer(interrupt_id, asked["value"], schema, inner.resumes[-1], header.thread_ts)
