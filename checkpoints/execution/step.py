"""The step that starts from a checkpoint, as far as it has come."""

from collections.abc import Iterable
from typing import Any, Protocol

from django.utils.functional import cached_property

from checkpoints.execution.answers import Answer, InterruptRequest, recorded, schemas, taken_outside
from checkpoints.execution.nesting import StoredTask, interrupt_sources, stored_tasks
from checkpoints.execution.status import Progress, RunOutcome, TaskState, progress
from checkpoints.execution.tasks import Task
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader


class HostedRun(Protocol):
    @property
    def pk(self) -> Any: ...

    @property
    def outcome(self) -> RunOutcome: ...


class PendingStep:
    """`runs` are the hosted runs that came as far as this step and no further, oldest first."""

    def __init__(self, reader: Reader, header: CheckpointHeader, runs: Iterable[HostedRun]) -> None:
        self.reader, self.header, self._runs = reader, header, runs
        self.writes = list(reader.writes([header])[header.pk])
        self.tasks = stored_tasks(reader, header, self.writes)
        self.recorded = recorded(self.writes)

    @cached_property
    def runs(self) -> list[HostedRun]:
        return list(self._runs)

    @property
    def last_outcome(self) -> RunOutcome | None:
        return self.runs[-1].outcome if self.runs else None

    def progress(self, *, question_is_open: bool = False) -> Progress:
        tasks = [each.task for each in self.tasks]
        return progress(tasks, self.last_outcome, settled=self._settled, question_is_open=question_is_open)

    def states_inside(self, tasks: list[Task]) -> dict[str, TaskState]:
        """By id: the states of the tasks at which this step, or a subgraph inside it, has stopped."""
        return progress(tasks, self.last_outcome, settled=self._settled).states

    def tasks_in(self, *states: TaskState) -> list[StoredTask]:
        state_of = self.progress().states if self.tasks else {}
        return [each for each in self.tasks if state_of[each.task.id] in states]

    @property
    def unfinished(self) -> list[StoredTask]:
        return self.tasks_in(TaskState.DUE, TaskState.WAITING, TaskState.FAILED)

    @cached_property
    def open_interrupts(self) -> list[InterruptRequest]:
        """An interrupt is open again if its task did not get to the end with its answer."""
        schema_of = schemas(self.writes)
        asked = [
            InterruptRequest(each["id"], each["value"], schema_of.get(str(each["id"])))
            for stored in self.tasks_in(TaskState.WAITING)
            for each in stored.task.interrupts
            if str(each["id"]) not in self._settled
        ]
        # One that a function with `@task` raised is stored with the node that called it too.
        return list({str(each.id or n): each for n, each in enumerate(asked)}.values())

    @cached_property
    def _settled(self) -> set[str]:
        """The interrupts that an unfinished task still lists, although they need no other answer."""
        listing = [each for each in self.tasks if each.task.interrupts and not each.task.finished]
        if not listing or not (self.recorded or any(each.task.was_cut_short for each in listing)):
            return set()
        outcomes = {str(run.pk): run.outcome for run in self.runs}
        answered_by = {name: outcomes.get(str(each.run_id)) for name, each in self.recorded.items()}
        settled = {name for name, outcome in answered_by.items() if outcome is RunOutcome.ACTIVE}
        for name, source in interrupt_sources(listing).items():
            came_to_a_breakpoint = source.has_answer and answered_by.get(name) is RunOutcome.PAUSED
            if source.path[-1].task.finished or came_to_a_breakpoint:
                settled.add(name)
        return settled

    @cached_property
    def answers(self) -> list[Answer]:
        outside = taken_outside(self.reader, self.header, self.writes, step_ended=False)
        still_open = [each.id for each in self.open_interrupts]
        return [each for each in (*outside, *self.recorded.values()) if each.interrupt_id not in still_open]

    def find(self, interrupt_id: str) -> InterruptRequest | None:
        """The interrupt with this id, open or answered."""
        asked = (*self.open_interrupts, *(each.request for each in self.answers))
        return next((each for each in asked if each.id == interrupt_id), None)

    def may_have_run(self, stored: StoredTask) -> bool:
        """Whether an unfinished task, of this step or inside it, may have had an effect.

        LangGraph stores nothing when a task starts. So it has not run only if it waits for its first answer,
        or if every run that came here paused.
        """
        task = stored.task
        if stored.subgraphs or stored.resumes:
            return True
        if task.interrupts:
            return any(str(each["id"]) in self.recorded for each in task.interrupts)
        return task.was_cut_short or {run.outcome for run in self.runs} != {RunOutcome.PAUSED}

    @cached_property
    def _children(self) -> list[CheckpointHeader]:
        header = self.header
        later = self.reader.headers.filter(lineage=header.lineage, thread_ts__gt=header.thread_ts)
        return list(later.filter(parent=header.pk))

    @property
    def has_moved_on(self) -> bool:
        """Whether any checkpoint follows this one."""
        return bool(self._children)

    @property
    def next_checkpoint(self) -> CheckpointHeader | None:
        """The one that holds this step's results. Any other child is a fork that left the step behind."""
        return next((each for each in self._children if each.metadata_value("source") == "loop"), None)

    @property
    def can_continue(self) -> bool:
        """Whether tasks could run from here without an answer, and without trying a failure again."""
        return bool(self.tasks) and not self.tasks_in(TaskState.WAITING, TaskState.FAILED)

    @cached_property
    def paused_before(self) -> list[str]:
        """The nodes behind a breakpoint. Of an outside agent, those that may be."""
        if not self.can_continue or self.has_moved_on:
            return []
        if self.last_outcome is None:
            paused = _may_be_paused(self.tasks)
        else:
            paused = self.unfinished if self.last_outcome is RunOutcome.PAUSED else []
        return list(dict.fromkeys(each.task.node for each in paused))


def _may_be_paused(tasks: list[StoredTask]) -> list[StoredTask]:
    """LangGraph stores nothing at a breakpoint. But a step that has begun can pause only in a subgraph."""
    if not any(each.task.writes or each.subgraphs for each in tasks):
        return tasks
    return [each for each in tasks if not each.task.finished and _may_be_paused(each.last_inner_tasks())]
