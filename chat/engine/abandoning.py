"""Giving up a step that has not ended, without losing the results of its finished tasks."""

from contextlib import suppress
from typing import Any

from django.dispatch import Signal

from chat.engine.threads import LockedThread
from chat.engine.updating import Fork
from checkpoints.execution.step import PendingStep
from checkpoints.internals.names import NO_TASK, is_routing
from checkpoints.models import CheckpointHeader
from threadfold.errors import Invalid

# A step is being given up. A receiver may add to `changes`, the channels' new values, to say what became of
# the tasks that did not finish. Arguments: `thread`, `fork`, `step`, `changes`.
step_given_up = Signal()


def give_up(thread: LockedThread, step: PendingStep, fork: Fork | None = None) -> CheckpointHeader:
    """A checkpoint with all that the step has done. It is the step's own if there is nothing to add."""
    fork = fork or Fork(thread, step.header)
    changes = finished_changes(fork, step)
    step_given_up.send(None, thread=thread, fork=fork, step=step, changes=changes)
    return fork.write(changes) if changes else step.header


def finished_changes(fork: Fork, step: PendingStep) -> dict[str, Any]:
    """The values that the step's finished tasks, and any `Command` from outside, give to channels."""
    finished = {each.task.id for each in step.tasks if each.task.finished} | {NO_TASK}
    writes = [
        write
        for write in step.writes
        if write.task_id in finished
        and write.channel in fork.graph.channels
        and not is_routing(write.channel)
    ]
    changes: dict[str, Any] = {}
    for write in writes if not step.next_checkpoint else ():
        with suppress(Invalid):  # the step may have failed because a reducer refuses this very write
            update = fork.serializer.load(write.item)
            changes[write.channel] = fork.reduced(write.channel, fork.state | changes, update)
    return changes
