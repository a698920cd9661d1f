"""The answers that were given to interrupts.

LangGraph keeps only a task's last question. So a turn also stores each question with its answer, as
one more pending write of the top-level checkpoint, which is copied and removed along with it.
Answers that an outside agent took are read from LangGraph's own writes.
"""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, fields
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import Any, NamedTuple

from django.db.models import Q
from langgraph.checkpoint.serde.types import INTERRUPT, RESUME

from chat.messages.loose import object_of, objects_in
from chat.models import Tip
from chat.tree.askers import find_askers, stored_tasks
from chat.tree.conversation import Conversation
from chat.tree.strands import place_of
from checkpoints.encoding.json import json_item, plain_item
from checkpoints.inspector.tasks import ANSWER
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from threadfold.records import Write
from workflows.db.batches import batches

_SLOT = -100  # a write with a negative index replaces the task's earlier one


class Question(NamedTuple):
    """An interrupt."""

    id: Any
    value: Any
    schema: Any  # its `response_schema`


@dataclass
class Answer:
    interrupt_id: str
    value: Any  # the question
    schema: Any  # its `response_schema`
    answer: Any
    thread_ts: str  # the top-level checkpoint that waited for it
    given_at: str = ""  # sorts among checkpoint ids. Empty if an outside agent took it.
    run_id: str = ""

    @property
    def question(self) -> Question:
        return Question(self.interrupt_id, self.value, self.schema)

    def as_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("interrupt_id", "value", "answer", "thread_ts")}

    def as_write(self) -> Write:
        return Write("", f"answer:{self.interrupt_id}", _SLOT, ANSWER, json_item(asdict(self)))


def recorded(writes: Iterable[Write]) -> dict[str, Answer]:
    """By interrupt id: the answers that turns stored among these writes, oldest first."""
    names = {each.name for each in fields(Answer)}
    stored = (object_of(plain_item(write.item)) for write in writes if write.channel == ANSWER)
    answers = [Answer(**each) for each in stored if each.keys() == names]
    return {str(each.interrupt_id): each for each in sorted(answers, key=lambda each: str(each.given_at))}


def schemas(writes: Iterable[Write]) -> dict[str, Any]:
    """By interrupt id: the `response_schema`, if any, of each interrupt among these writes."""
    asked = (objects_in(plain_item(write.item)) for write in writes if write.channel == INTERRUPT)
    return {str(each.get("id")): each.get("response_schema") for listed in asked for each in listed}


def taken_outside(
    reader: Reader, header: CheckpointHeader, writes: list[Write], *, step_ended: bool
) -> Iterator[Answer]:
    """The answers at a checkpoint that no turn recorded: the last one of each task."""
    known = recorded(writes).keys()
    if schemas(writes).keys() <= known:
        return
    tasks = [
        each
        for each in stored_tasks(reader, header, writes)
        if (step_ended or each.task.finished) and not schemas(each.writes).keys() <= known
    ]
    for interrupt_id, asker in find_askers(tasks).items():
        inner = asker.path[-1]
        for asked in inner.task.interrupts:
            if asked["id"] == interrupt_id and interrupt_id not in known and inner.resumes:
                schema = schemas(inner.writes).get(interrupt_id)
                yield Answer(interrupt_id, asked["value"], schema, inner.resumes[-1], header.thread_ts)


def earlier_answers(conversation: Conversation, tip: Tip, first: int, last: int) -> list[tuple[int, Answer]]:
    """The answers on the way to a tip that follow its messages `first` to `last`, each with that depth."""
    if not conversation.workflow.halted_ts:  # nothing in it was ever interrupted
        return []
    reader, first = conversation.reader, first if first > 1 else 0
    path = _path(conversation, tip, first, last)
    all_writes = reader.writes([header for header, _ in path[:-1]], [INTERRUPT, RESUME, ANSWER])
    found = []
    for (header, depth), (child, _) in pairwise(path):
        writes = list(all_writes[header.pk])
        # Any other child is a fork that left the step, and its answers, behind.
        if writes and depth <= last and child.metadata_value("source") == "loop":
            outside = taken_outside(reader, header, writes, step_ended=True)
            found += [(depth, answer) for answer in (*outside, *recorded(writes).values())]
    return found


def _path(conversation: Conversation, tip: Tip, first: int, last: int) -> list[tuple[CheckpointHeader, int]]:
    """A branch's checkpoints, with their depths, from message `first` until just after message `last`."""
    strands, end = conversation.strands, place_of(tip)
    newest = tip.pk if last >= tip.depth else strands.nodes(end, last + 1, last + 1)[0].header_id
    ranges = [
        Q(strand=strand, depth__range=(low, high)) for strand, low, high in strands.path(end, first, last)
    ]
    ranges.append(Q(pk=newest))
    if first == 0:
        ranges.append(Q(strand__in=conversation.workflow.strands.filter(parent=None), depth=0))
    tips: dict[int | None, Tip] = {}
    for batch in batches(ranges, 100):
        rows = Tip.objects.filter(reduce(or_, batch)).select_related("header")
        tips.update({each.pk: each for each in rows})
    path, at = [], tips.pop(newest, None)
    while at:
        path.append((at.header, at.depth))
        at = tips.pop(at.header.parent_id, None)
    return path[::-1]
