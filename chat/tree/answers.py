"""The answers that were given to interrupts.

LangGraph keeps only a task's last question. So a turn also stores each question with its answer, as
one more pending write of the top-level checkpoint, which is copied and removed along with it.
Answers that an outside agent took are read from LangGraph's own writes.
"""

from collections.abc import Iterable, Iterator, Set
from dataclasses import asdict, dataclass, fields
from typing import Any, NamedTuple

from langgraph.checkpoint.serde.types import INTERRUPT, RESUME

from chat.messages.loose import object_of, objects_in
from chat.models import Tip
from chat.tree.askers import find_askers, stored_tasks
from chat.tree.conversation import Conversation
from checkpoints.encoding.fields import unpack_id
from checkpoints.encoding.json import json_item, plain_item
from checkpoints.inspector.tasks import ANSWER
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from threadfold.records import Write
from workflows.db.batches import batches
from workflows.models import Workflow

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
    reader = conversation.reader
    depths = _interrupted_steps(conversation.workflow, first if first > 1 else 0, last)
    steps = _steps_taken(reader, tip, depths.keys())
    all_writes = reader.writes(steps, [INTERRUPT, RESUME, ANSWER])
    found = []
    for header in steps:
        writes = list(all_writes[header.pk])
        outside = taken_outside(reader, header, writes, step_ended=True)
        found += [(depths[header.pk], answer) for answer in (*outside, *recorded(writes).values())]
    return found


def _interrupted_steps(workflow: Workflow, first: int, last: int) -> dict[int, int]:
    """By header id, on any branch: the depth of each checkpoint that may have waited for an answer."""
    if not workflow.halted_ts or not workflow.writes.filter(channel__in=[RESUME, ANSWER]).exists():
        return {}
    asked = workflow.writes.filter(lineage=0, channel=INTERRUPT).values_list("thread_ts", flat=True)
    depths: dict[int, int] = {}
    for names in batches([unpack_id(bytes(each)) for each in asked.distinct()], 500):
        tips = Tip.objects.filter(header__workflow=workflow, header__lineage=0, header__thread_ts__in=names)
        depths.update(tips.filter(depth__range=(first, last)).values_list("pk", "depth"))
    return depths


def _steps_taken(reader: Reader, tip: Tip, among: Set[int]) -> list[CheckpointHeader]:
    """Those of these checkpoints whose step the branch went through, oldest first.

    The message tree cannot tell: branches with different answers can share the messages that follow.
    """
    if among <= {tip.pk}:
        return []
    parents = dict(reader.headers.filter(lineage=0).values_list("pk", "parent"))
    children, at = {}, tip.pk
    while parent := parents.pop(at, None):
        if parent in among:
            children[parent] = at
        at = parent
    headers = reader.headers.in_bulk([*children, *children.values()])
    # Any other child is a fork that left the step, and its answers, behind.
    went_on = {pk for pk, header in headers.items() if header.metadata_value("source") == "loop"}
    return [headers[pk] for pk in reversed(children) if pk in headers and children[pk] in went_on]
