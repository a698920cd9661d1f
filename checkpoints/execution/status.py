"""The one rule for the state of each task and the status of a workflow. No database here."""

from collections.abc import Collection
from enum import StrEnum, auto
from typing import NamedTuple

from checkpoints.execution.tasks import Task
from workflows.models import Workflow

Status = Workflow.Status


class TaskState(StrEnum):
    DUE = auto()  # it has no result yet, and may be running
    WAITING = auto()  # for the answer to an interrupt
    FINISHED = auto()
    FAILED = auto()


class RunOutcome(StrEnum):
    """How a hosted run left a step."""

    ACTIVE = auto()
    FINISHED = auto()
    PAUSED = auto()  # at an interrupt or a breakpoint
    STOPPED = auto()
    FAILED = auto()


class Progress(NamedTuple):
    states: dict[str, TaskState]  # by task id
    status: Status


def progress(
    tasks: Collection[Task],
    last_run: RunOutcome | None = None,
    *,
    settled: Collection[str] = (),
    question_is_open: bool = False,
) -> Progress:
    """How far a step has come.

    `last_run` is `None` for an outside agent. `settled` has the ids of the interrupts that need no answer
    any more, and `question_is_open` says whether the agent has asked a clarification question.
    """
    states = {task.id: _state_of(task, last_run, settled) for task in tasks}
    states.update({task.handles: TaskState.FINISHED for task in tasks if task.handles and task.finished})
    if last_run is RunOutcome.ACTIVE:
        status = Status.RUNNING
    elif last_run is RunOutcome.FAILED or (last_run is None and TaskState.FAILED in states.values()):
        status = Status.FAILED
    elif last_run is RunOutcome.PAUSED or question_is_open or TaskState.WAITING in states.values():
        status = Status.INPUT_REQUIRED
    else:
        status = Status.IDLE
    return Progress(states, status)


def _state_of(task: Task, last_run: RunOutcome | None, settled: Collection[str]) -> TaskState:
    if task.finished:
        return TaskState.FINISHED
    if task.handled:  # its error handler has yet to finish
        return TaskState.DUE
    if any(str(each["id"]) not in settled for each in task.interrupts):
        return TaskState.WAITING
    # A task keeps its error while it is tried again. A node may catch the error of a function that it calls.
    if task.error and not task.is_function and last_run not in (RunOutcome.ACTIVE, RunOutcome.PAUSED):
        return TaskState.FAILED
    return TaskState.DUE
