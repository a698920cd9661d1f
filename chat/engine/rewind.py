"""Copying a step as it was when an interrupt was asked, so that it can take another answer.

LangGraph keeps an answer with the checkpoint, and works out the ids of tasks, subgraphs and interrupts
from that checkpoint's id. So the copy, a sibling of the original, gets all that happened in the step
under new ids, except for what followed from the answer. Other tasks keep their results and do not run
again. The original stays as it was.
"""

from dataclasses import dataclass, replace
from typing import Any

from langgraph.checkpoint.base import WRITES_IDX_MAP
from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import INTERRUPT, RESUME
from langgraph.types import Interrupt

from chat.engine.saver import NotResumable
from chat.tree.answers import Question
from chat.tree.askers import InterruptSource, StoredTask, stored_tasks
from chat.tree.waiting import PendingStep
from checkpoints.encoding.json import json_item
from checkpoints.inspector.tasks import ANSWER, tasks_from
from checkpoints.models import CheckpointHeader
from checkpoints.store.pending import write_pending
from checkpoints.store.reader import Reader
from checkpoints.store.writer import write
from threadfold.records import Address, Record, Write
from threadfold.serializer import Serializer
from threadfold.values import Item, State


@dataclass
class Reopened:
    """A question that the copy asks again."""

    question: Question
    asker: InterruptSource
    answered_at: str  # sorts among checkpoint ids


def rewind(waiting: PendingStep, reopened: list[Reopened]) -> tuple[CheckpointHeader, dict[str, str]]:
    """Gives the copy, and the id that each interrupt has in it."""
    rewinder = _Rewinder(waiting, reopened)
    copy = bare_copy(waiting.reader, waiting.header)
    rewinder.copy_tasks(waiting.header, copy, {}, will_run=True)
    ids = rewinder.interrupt_ids
    kept = [
        replace(answer, interrupt_id=ids[old], thread_ts=copy.thread_ts).as_write()
        for old, answer in waiting.recorded.items()
        if old in ids
    ]
    add_writes(waiting.reader, copy, kept)
    return copy, ids


def bare_copy(reader: Reader, header: CheckpointHeader) -> CheckpointHeader:
    """A sibling of a top-level checkpoint, from which nothing has run yet."""
    place = Address(reader.workflow.thread_id, "", str(uuid6()))
    return _write_copy(reader, header, reader.values(header), place, header.parent_ts, {})


def add_writes(reader: Reader, header: CheckpointHeader, writes: list[Write]) -> None:
    if writes:
        address = Address(reader.workflow.thread_id, header.checkpoint_ns, header.thread_ts)
        write_pending(reader.workflow.owner_id, address, writes, create=False)


def first_answers(stored: StoredTask, count: int) -> Write:
    """The write that leaves a task with only its first answers."""
    return _control_write(stored, RESUME, json_item(stored.resumes[:count]))


def _control_write(stored: StoredTask, channel: str, item: Item) -> Write:
    return Write(stored.writes[0].task_path, stored.task.id, WRITES_IDX_MAP[channel], channel, item)


def _write_copy(
    reader: Reader,
    header: CheckpointHeader,
    state: State,
    place: Address,
    parent_ts: str | None,
    callers: dict[str, str],
) -> CheckpointHeader:
    """`callers` has the id of the checkpoint that is running in each graph around this one."""
    metadata = {**header.contents.metadata, "parents": json_item(callers)}
    thread_id, namespace, thread_ts = place
    record = Record(thread_id, namespace, str(thread_ts), parent_ts, header.contents.fields, metadata, state)
    write(reader.workflow.owner_id, record, create=False)
    return reader.get(record.thread_ts, namespace)


class _Rewinder:
    def __init__(self, waiting: PendingStep, reopened: list[Reopened]) -> None:
        self._reader, self._recorded, self._reopened = waiting.reader, waiting.recorded, reopened
        self._asking_steps = {stored.header.pk for each in reopened for stored in each.asker.path}
        self.interrupt_ids: dict[str, str] = {}  # in the original -> in the copy

    def copy_tasks(
        self, header: CheckpointHeader, copy: CheckpointHeader, callers: dict[str, str], *, will_run: bool
    ) -> None:
        """Give the copy of a checkpoint its pending writes and subgraphs."""
        reader = self._reader
        writes = list(reader.writes([header])[header.pk])
        tasks = [each for each in stored_tasks(reader, header, writes) if each.writes or each.subgraphs]
        twins = dict(
            zip((t.id for t in tasks_from(reader, header, [])), tasks_from(reader, copy, []), strict=True)
        )
        if will_run and any(each.task.id not in twins for each in tasks):
            raise NotResumable(
                "This step cannot take another answer, because its tasks cannot be copied, as with `@task`. "
                "Edit or retry the message before it instead."
            )
        # What is left was sent from outside the graph, such as the update of a `Command`.
        task_ids = {each.task.id for each in tasks}
        copied = [w for w in writes if w.task_id not in task_ids and w.channel not in (RESUME, ANSWER)]
        for stored in tasks:
            twin = StoredTask(reader, copy, twins.get(stored.task.id, stored.task), [])
            own = self._copy_task(stored, twin, {**callers, copy.checkpoint_ns: copy.thread_ts})
            copied += [Write(w.task_path, twin.task.id, w.idx, w.channel, w.item) for w in own]
        add_writes(reader, copy, copied)

    def _copy_task(self, stored: StoredTask, twin: StoredTask, callers: dict[str, str]) -> list[Write]:
        """Copy a task's subgraphs, and give the writes that its twin is to have."""
        inside = [
            each for each in self._reopened if any(on.task.id == stored.task.id for on in each.asker.path)
        ]
        until = min((each.answered_at for each in inside), default=None)
        for headers in stored.subgraphs:
            if until is None or headers[0].thread_ts < until:
                namespace = headers[0].checkpoint_ns.replace(stored.namespace, twin.namespace)
                self._copy_subgraph(headers, namespace, callers)
        if until is None:
            self._note_ids(stored, twin, len(stored.resumes) + 1)
            return [self._with_new_ids(each) for each in stored.writes]

        positions = [each.asker.position for each in inside if each.asker.path[-1].task.id == stored.task.id]
        kept = min(positions, default=self._answered_before(stored, until))
        self._note_ids(stored, twin, kept + 1 if positions else kept)
        asked = [
            Interrupt(question.value, self.interrupt_ids[question.id], response_schema=question.schema)
            for question in (each.question for each in inside)
            if question.id in self.interrupt_ids  # else it followed from another answer that is changed
        ]
        item = Serializer(JsonPlusSerializer()).dump(asked)
        return [_control_write(stored, INTERRUPT, item), first_answers(stored, kept)]

    def _copy_subgraph(
        self, headers: list[CheckpointHeader], namespace: str, callers: dict[str, str]
    ) -> None:
        last = next((each for each in headers if each.pk in self._asking_steps), headers[-1])
        # With `checkpointer=True` the lineage stays the same, and the copies must be its newest.
        same_lineage = namespace == last.checkpoint_ns
        ids: dict[str | None, str] = {}
        for step in self._reader.walk(headers[: headers.index(last) + 1]):
            header = step.header
            ids[header.thread_ts] = str(uuid6()) if same_lineage else header.thread_ts
            place = Address(self._reader.workflow.thread_id, namespace, ids[header.thread_ts])
            parent_ts = ids.get(header.parent_ts, header.parent_ts)
            copy = _write_copy(self._reader, header, step.state, place, parent_ts, callers)
            self.copy_tasks(header, copy, callers, will_run=header is last)

    def _answered_before(self, stored: StoredTask, moment: str) -> int:
        """How many of its own questions a task is known to have had answered by then."""
        for position in range(len(stored.resumes)):
            answer = self._recorded.get(stored.interrupt_id(position))
            if answer is None or answer.given_at > moment:
                return position
        return len(stored.resumes)

    def _note_ids(self, stored: StoredTask, twin: StoredTask, count: int) -> None:
        self.interrupt_ids.update({stored.interrupt_id(n): twin.interrupt_id(n) for n in range(count)})

    def _with_new_ids(self, original: Write) -> Write:
        """All ids have one length, so they can be swapped without building the interrupt's objects."""
        item: Any = original.item
        for old, new in self.interrupt_ids.items() if original.channel == INTERRUPT else ():
            item = item.replace(old.encode(), new.encode())
        return Write(original.task_path, original.task_id, original.idx, original.channel, item)
