"""The page's words for how a task or a branch stands. `checkpoints.execution` decides which it is."""

from checkpoints.execution.status import RunOutcome, Status, TaskState, progress
from checkpoints.execution.step import PendingStep
from checkpoints.execution.tasks import Task

# A task that is due, by how the last hosted run left it. An outside agent may be running it, or be paused.
_DUE = {None: "due", RunOutcome.ACTIVE: "running", RunOutcome.PAUSED: "paused", RunOutcome.STOPPED: "stopped"}
_STATUSES = {Status.RUNNING: "Running", Status.INPUT_REQUIRED: "Waiting", Status.FAILED: "Failed"}


def task_marks(tasks: list[Task], under_way: PendingStep | None, *, returned: bool) -> dict[str, str]:
    """By task id. `under_way` is the top-level step that these tasks hold up, or `None` if they are history.

    `returned` is for the last tasks of a subgraph whose caller has finished.
    """
    if under_way:
        states, due = under_way.states_inside(tasks), _DUE.get(under_way.last_outcome, "unfinished")
    else:  # `Command(graph=Command.PARENT)` exits from a subgraph without a result there
        states, due = progress(tasks).states, "exited" if returned else "unfinished"
    words = {TaskState.DUE: due, TaskState.WAITING: "waiting" if under_way else "asked"}
    marks = {}
    for task in tasks:
        state = states[task.id]
        if state is TaskState.FINISHED and (task.error or task.interrupts):
            marks[task.id] = "recovered" if task.error else "asked"
        else:
            marks[task.id] = words.get(state, state.value)
    return marks


def status_word(step: PendingStep, status: Status) -> str:
    """For the branch that ends at this step."""
    return _STATUSES.get(status) or ("Unfinished" if step.unfinished else "Finished")
