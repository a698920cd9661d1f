"""Copying what a step has done to another checkpoint, so that only a chosen part of it runs again there.

LangGraph works out the ids of tasks, subgraphs and interrupts from the id of the step's checkpoint. So the
copy gets the step's pending writes and subgraphs under new ids. The original stays as it was.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from langgraph.checkpoint.base import WRITES_IDX_MAP
from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME
from langgraph.types import Interrupt

from chat.engine.errors import NotResumable
from chat.engine.threads import LockedThread
from checkpoints.encoding.json import json_item
from checkpoints.execution.answers import InterruptRequest
from checkpoints.execution.nesting import StoredTask, callers_of, stored_tasks
from checkpoints.execution.step import PendingStep
from checkpoints.execution.tasks import ANSWER, due_tasks, with_handled_errors_settled
from checkpoints.internals.graphs import subgraph_at
from checkpoints.internals.names import CANCELLED
from checkpoints.models import CheckpointHeader
from checkpoints.store.pending import write_pending
from checkpoints.store.reader import Reader
from checkpoints.store.writer import write
from threadfold.records import Address, Record, Write
from threadfold.serializer import Serializer
from threadfold.values import Item, State


@dataclass
class Rewind:
    """A point inside a step. The copy lacks what happened after it in the tasks around that point."""

    path: list[StoredTask]  # the tasks around it, from the top level down
    last: CheckpointHeader  # the innermost checkpoint before it
    time: str  # sorts among checkpoint ids
    interrupt: InterruptRequest | None = None  # that the last of the tasks raised at that point
    answers_before: int = 0  # how many answers that task had then


class StepCopy:
    """Make one for each copy, and call one of its two methods."""

    def __init__(self, thread: LockedThread, step: PendingStep) -> None:
        self._thread, self._reader, self._step = thread, thread.reader, step
        self._rewinds: Sequence[Rewind] = ()
        self._asks_again = self._keeps_interrupts = False
        self.headers: dict[int, CheckpointHeader] = {}  # by the original's row id
        self.interrupt_ids: dict[str, str] = {}  # by the original's

    def beside(self, rewinds: Sequence[Rewind] | None) -> CheckpointHeader:
        """Copy the step to a sibling of its checkpoint. With `None`, nothing has run from the copy."""
        header = self._step.header
        place = Address(self._reader.workflow.thread_id, "", str(uuid6()))
        copy = self._write(header, self._reader.values(header), place, header.parent_ts, {})
        if rewinds is not None:
            self._rewinds = rewinds
            self._copy_step(header, copy)
        return copy

    def after_edit(
        self, header: CheckpointHeader, edited: CheckpointHeader, *, keep_interrupts: bool = False
    ) -> None:
        """Give an edit of the state the step's finished work. By default its interrupts are asked anew."""
        self._asks_again = True
        self._keeps_interrupts = keep_interrupts and not any(t.task.is_function for t in self._step.tasks)
        self._copy_step(header, edited)

    def _copy_step(self, header: CheckpointHeader, copy: CheckpointHeader) -> None:
        self._copy_tasks(header, copy, callers_of(copy), will_run=True)
        answers = [
            replace(answer, interrupt_id=self.interrupt_ids[old], thread_ts=copy.thread_ts).as_write()
            for old, answer in self._step.recorded.items()
            if old in self.interrupt_ids and not copy.checkpoint_ns
        ]
        add_writes(self._reader, copy, answers)

    def _copy_tasks(
        self, header: CheckpointHeader, copy: CheckpointHeader, callers: dict[str, str], *, will_run: bool
    ) -> None:
        """Give the copy of a checkpoint its pending writes and subgraphs."""
        writes = list(self._reader.writes([header])[header.pk])
        writes = with_handled_errors_settled(
            [each.task for each in stored_tasks(self._reader, header, writes)], writes
        )
        tasks = stored_tasks(self._reader, header, writes)
        task_ids = {each.task.id for each in tasks}
        # What is left was sent from outside the graph, such as the update of a `Command`.
        copied = [w for w in writes if w.task_id not in task_ids and w.channel not in (RESUME, ANSWER)]
        twin_ids = self._twin_ids(header, copy, copied)
        if will_run:
            self._check_nothing_is_lost(tasks, twin_ids)
        for stored in tasks:
            twin = StoredTask(
                self._reader, copy, replace(stored.task, id=twin_ids.get(stored.task.id, stored.task.id))
            )
            if stored.task.id in twin_ids or not will_run:
                own = self._copy_task(stored, twin, {**callers, copy.checkpoint_ns: copy.thread_ts})
                copied += [each._replace(task_id=twin.task.id) for each in own]
        add_writes(self._reader, copy, copied)

    def _twin_ids(
        self, header: CheckpointHeader, copy: CheckpointHeader, writes: list[Write]
    ) -> dict[str, str]:
        """By id: the id that each task of a checkpoint has at its copy."""
        graph = subgraph_at(self._thread.graph, header.checkpoint_ns)
        old, new = (
            due_tasks(self._reader, each, writes, graph.channels if graph else ()) for each in (header, copy)
        )
        twins = {(task.node, task.send): task.id for task in new}
        return {task.id: twins[task.node, task.send] for task in old if (task.node, task.send) in twins}

    def _check_nothing_is_lost(self, tasks: list[StoredTask], twin_ids: dict[str, str]) -> None:
        """The id of a function with `@task` hashes its name, which is not stored."""
        resumed = {each.task.node for each in tasks if not (each.task.finished or each.task.is_function)}
        resumed |= {
            each.task.node for each in tasks if any(rewind.interrupt for rewind in self._around(each))
        }
        for task in (each.task for each in tasks if each.task.writes and each.task.id not in twin_ids):
            if task.is_function and task.node in resumed and (task.finished or not self._asks_again):
                raise NotResumable(
                    f"What {task.node} has done cannot be kept on a new branch, because it calls functions "
                    "with @task. Edit or retry the message before it instead."
                )
            if not task.is_function and task.finished:
                raise NotResumable(f"This agent cannot keep the result of {task.label} on a new branch.")

    def _around(self, stored: StoredTask) -> list[Rewind]:
        return [each for each in self._rewinds if any(on.task.id == stored.task.id for on in each.path)]

    def _copy_task(self, stored: StoredTask, twin: StoredTask, callers: dict[str, str]) -> list[Write]:
        """Copy a task's subgraphs, and give the writes that its twin is to have."""
        rewinds = self._around(stored)
        until = min((each.time for each in rewinds), default=None)
        starts_again = self._asks_again and not stored.task.finished
        # A subgraph that has done nothing yet starts afresh, and so sees the edited state.
        drops_subgraphs = starts_again and bool(stored.subgraphs) and not any(stored.finished_work())
        if self._keeps_interrupts and stored.task.interrupts and not drops_subgraphs:
            starts_again = False
        for headers in () if drops_subgraphs else stored.subgraphs:
            if until is None or headers[0].thread_ts <= until:
                self._copy_subgraph(
                    headers, headers[0].checkpoint_ns.replace(stored.namespace, twin.namespace), callers
                )
        if starts_again:
            mark = _control_write(stored, ERROR, json_item(f"{CANCELLED})"))
            return [mark] if self._step.may_have_run(stored) else []
        if until is None:
            self._note_ids(stored, twin, len(stored.resumes) + 1)
            return [self._with_new_ids(each) for each in stored.task.writes]

        own = [
            each.answers_before
            for each in rewinds
            if each.interrupt and each.path[-1].task.id == stored.task.id
        ]
        kept = min(own, default=self._answered_before(stored, until))
        self._note_ids(stored, twin, kept + 1 if own else kept)
        asked = [
            Interrupt(each.value, self.interrupt_ids[each.id], response_schema=each.schema)
            for each in (rewind.interrupt for rewind in rewinds)
            if each and each.id in self.interrupt_ids  # else it followed from another answer that is changed
        ]
        interrupts = [_control_write(stored, INTERRUPT, Serializer(JsonPlusSerializer()).dump(asked))]
        return [*(interrupts if asked else ()), first_answers(stored, kept)]

    def _copy_subgraph(
        self, headers: list[CheckpointHeader], namespace: str, callers: dict[str, str]
    ) -> None:
        ends = {each.pk for r in self._rewinds for each in (r.last, *(on.header for on in r.path))}
        last = next((each for each in headers if each.pk in ends), headers[-1])
        # With `checkpointer=True` the lineage stays the same, and the copies must be its newest.
        same_lineage = namespace == last.checkpoint_ns
        ids: dict[str | None, str] = {}
        for step in self._reader.walk(headers[: headers.index(last) + 1]):
            header = step.header
            ids[header.thread_ts] = str(uuid6()) if same_lineage else header.thread_ts
            place = Address(self._reader.workflow.thread_id, namespace, ids[header.thread_ts])
            copy = self._write(
                header, step.state, place, ids.get(header.parent_ts, header.parent_ts), callers
            )
            has_rewound_task = any(on.header.pk == header.pk for r in self._rewinds for on in r.path)
            if header is not last or has_rewound_task or last is headers[-1]:
                self._copy_tasks(header, copy, callers, will_run=header is last)

    def _write(
        self,
        header: CheckpointHeader,
        state: State,
        place: Address,
        parent_ts: str | None,
        callers: dict[str, str],
    ) -> CheckpointHeader:
        """`callers` has the id of the checkpoint that is running in each graph around this one."""
        own = {"parents": json_item(callers), "run_id": json_item(str(self._thread.run_id))}
        thread_id, namespace, thread_ts = place
        fields, metadata = header.contents.fields, header.contents.metadata | own
        record = Record(thread_id, namespace, str(thread_ts), parent_ts, fields, metadata, state)
        write(self._reader.workflow.owner_id, record, create=False)
        copy = self.headers[header.pk] = self._reader.get(record.thread_ts, namespace)
        return copy

    def _answered_before(self, stored: StoredTask, time: str) -> int:
        """How many of its own interrupts a task is known to have had answered by then."""
        for position in range(len(stored.resumes)):
            answer = self._step.recorded.get(stored.interrupt_id(position))
            if answer is None or answer.given_at > time:
                return position
        return len(stored.resumes)

    def _note_ids(self, stored: StoredTask, twin: StoredTask, count: int) -> None:
        self.interrupt_ids.update({stored.interrupt_id(n): twin.interrupt_id(n) for n in range(count)})

    def _with_new_ids(self, original: Write) -> Write:
        """All ids have one length, so they can be swapped without building the interrupt's objects."""
        item: Any = original.item
        for old, new in self.interrupt_ids.items() if original.channel == INTERRUPT else ():
            item = item.replace(old.encode(), new.encode())
        return original._replace(item=item)


def add_writes(reader: Reader, header: CheckpointHeader, writes: list[Write]) -> None:
    if writes:
        address = Address(reader.workflow.thread_id, header.checkpoint_ns, header.thread_ts)
        write_pending(reader.workflow.owner_id, address, writes, create=False, is_copy=True)


def first_answers(stored: StoredTask, count: int) -> Write:
    """The write that leaves a task with only its first answers."""
    return _control_write(stored, RESUME, json_item(stored.resumes[:count]))


def _control_write(stored: StoredTask, channel: str, item: Item) -> Write:
    path = next((each.task_path for each in stored.task.writes), "")
    return Write(path, stored.task.id, WRITES_IDX_MAP[channel], channel, item)
