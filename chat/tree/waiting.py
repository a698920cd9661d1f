"""What a branch is waiting for: answers to interrupts, or a word to go on from a breakpoint."""

import uuid
from contextlib import suppress
from typing import Any

from django.utils.functional import cached_property

from chat.models import ACTIVE_STATUSES, Run, Tip
from chat.tree.answers import Answer, Question, earlier_answers, recorded, schemas, taken_outside
from chat.tree.askers import StoredTask, find_askers, stored_tasks
from chat.tree.conversation import Conversation
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader

# What `page_fields` would say of a workflow that has no checkpoint.
NOTHING: dict[str, Any] = {"interrupts": [], "answers": [], "paused_before": []}


class PendingStep:
    """The step that starts from one top-level checkpoint, as far as it has come."""

    def __init__(self, reader: Reader, header: CheckpointHeader) -> None:
        self.reader, self.header = reader, header
        self._writes = list(reader.writes([header])[header.pk])
        self.tasks = stored_tasks(reader, header, self._writes)
        self.recorded = recorded(self._writes)

    @cached_property
    def questions(self) -> list[Question]:
        """The open interrupts. One whose answer came to nothing, because its run failed, is open again."""
        schema_of = schemas(self._writes)
        asked = [
            Question(each["id"], each["value"], schema_of.get(str(each["id"])))
            for stored in self.tasks
            if not stored.task.finished
            for each in stored.task.interrupts
            if not self._is_settled(stored, str(each["id"]))
        ]
        # One that a function with `@task` asked is stored with the node that called it too.
        return list({str(each.id or n): each for n, each in enumerate(asked)}.values())

    def _is_settled(self, stored: StoredTask, interrupt_id: str) -> bool:
        """Whether an interrupt that an unfinished task still lists needs no other answer."""
        answer = self.recorded.get(interrupt_id)
        if answer is None:
            return False
        status = self._status_of(answer.run_id)
        if status in ACTIVE_STATUSES:
            return True
        asker = find_askers([stored]).get(interrupt_id)
        if asker is None:
            return False
        if status == Run.Status.SUCCEEDED and asker.has_answer:  # and then it came to a breakpoint
            return True
        # Of several tasks side by side in a subgraph, this one may have finished before another failed.
        side_by_side = len(stored.task.interrupts) > 1
        return side_by_side and any(each.task.finished and each.is_latest for each in asker.path)

    def _status_of(self, run_id: str) -> str | None:
        with suppress(ValueError):  # a client may have posted the record
            runs = self.reader.workflow.runs.filter(pk=uuid.UUID(str(run_id)))
            return runs.values_list("status", flat=True).first()
        return None

    @cached_property
    def last_run(self) -> Run | None:
        """The latest run that came as far as this step, and no further."""
        return self.reader.workflow.runs.filter(head_ts=self.header.thread_ts).order_by("created_at").last()

    @property
    def interrupts(self) -> list[dict[str, Any]]:
        return [{"id": each.id, "value": each.value} for each in self.questions]

    @cached_property
    def answers(self) -> list[Answer]:
        outside = taken_outside(self.reader, self.header, self._writes, step_ended=False)
        still_open = [each.id for each in self.questions]
        return [each for each in (*outside, *self.recorded.values()) if each.interrupt_id not in still_open]

    def find(self, interrupt_id: str) -> Question | None:
        """The interrupt with this id, open or answered."""
        asked = (*self.questions, *(each.question for each in self.answers))
        return next((each for each in asked if each.id == interrupt_id), None)

    @cached_property
    def next_nodes(self) -> list[str]:
        """The nodes that could run from here without an answer, and without trying a failure again."""
        if self.questions or self._has_failed:
            return []
        return list(dict.fromkeys(each.task.node for each in self.tasks))

    @property
    def _has_failed(self) -> bool:
        """A task keeps its error when it is tried again and then comes to a breakpoint."""
        has_error = any(each.task.error and not each.task.finished for each in self.tasks)
        return has_error and not (self.last_run and self.last_run.paused)

    @cached_property
    def has_moved_on(self) -> bool:
        later = self.reader.headers.filter(lineage=0, thread_ts__gt=self.header.thread_ts)
        return later.filter(parent=self.header.pk).exists()

    @cached_property
    def paused_before(self) -> list[str]:
        """The nodes behind a breakpoint. Of an outside agent, those that may be."""
        if not self.next_nodes or self.has_moved_on:
            return []
        if self.last_run is None:
            paused = _may_be_paused(self.tasks)
        else:
            paused = [each for each in self.tasks if self.last_run.paused and not each.task.finished]
        return list(dict.fromkeys(each.task.node for each in paused))


def _may_be_paused(tasks: list[StoredTask]) -> list[StoredTask]:
    """LangGraph stores nothing at a breakpoint. But a step that has begun can pause only in a subgraph."""
    if not any(each.writes or each.subgraphs for each in tasks):
        return tasks
    return [
        each
        for each in tasks
        if not each.task.finished
        and any(_may_be_paused(stored_tasks(each.reader, headers[-1])) for headers in each.subgraphs)
    ]


def open_interrupts(reader: Reader, header: CheckpointHeader) -> list[dict[str, Any]]:
    """The `{id, value}` of each interrupt at which a checkpoint is still waiting."""
    return PendingStep(reader, header).interrupts


def branch_answers(
    conversation: Conversation, tip: Tip, waiting: PendingStep, first: int, last: int
) -> list[tuple[int, Answer]]:
    """The answers that follow a branch's messages `first` to `last`, each with that message's depth."""
    newest = [(tip.depth, answer) for answer in waiting.answers] if last >= tip.depth else []
    return earlier_answers(conversation, tip, first, last) + newest


def page_fields(conversation: Conversation, tip: Tip) -> dict[str, Any]:
    """What every page of a branch's messages says about interrupts and breakpoints."""
    waiting = PendingStep(conversation.reader, tip.header)
    answers = branch_answers(conversation, tip, waiting, 0, tip.depth)
    return {
        "interrupts": waiting.interrupts,
        "answers": [answer.as_json() for _, answer in answers],
        "paused_before": waiting.paused_before,
    }
