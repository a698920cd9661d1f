"""What `chat` does when the store or the engine tells of a change."""

from collections.abc import Sequence
from typing import Any

from django.dispatch import receiver

from chat.engine.abandoning import step_given_up
from chat.engine.reducers import find_reducer
from chat.live.status import Status, announce, set_status
from chat.tree.indexer import check_writes, index
from chat.turns.closing import close_tool_calls
from checkpoints.execution.status import progress
from checkpoints.execution.tasks import tasks_that_wrote
from checkpoints.inspector.states import reducer_finders
from checkpoints.store.reader import Step
from checkpoints.store.signals import checkpoint_written, history_rewritten, task_halted, writes_arriving
from threadfold.records import Address, Write
from workflows.models import Workflow

step_given_up.connect(close_tool_calls)
reducer_finders.append(find_reducer)


@receiver(checkpoint_written)
def _on_checkpoint(*, workflow: Workflow, step: Step, **_: Any) -> None:
    if step.header.checkpoint_ns:
        return
    if step.header.parent_id is None:  # turns, and imports of transcripts, have settled this beforehand
        Workflow.objects.filter(pk=workflow.pk, external=None).update(external=True)
    branch = index(workflow, step, workflow.write_count)
    announce(workflow)
    # A run sets the status when it ends. An interrupt can arrive before the checkpoints that precede it.
    if workflow.status != Status.RUNNING and workflow.halted_ts < step.header.thread_ts == workflow.newest_ts:
        status = progress([], question_is_open=bool(branch and branch.asking)).status
        if status != workflow.status:
            set_status(workflow, status)


@receiver(writes_arriving)
def _on_writes(*, owner_id: Any, address: Address, writes: Sequence[Write], **_: Any) -> None:
    check_writes(owner_id, address, writes)


@receiver(task_halted)
def _on_halt(*, workflow: Workflow, thread_ts: str, writes: Sequence[Write], **_: Any) -> None:
    """These writes alone must tell, because their checkpoint may not have arrived yet."""
    status = progress(tasks_that_wrote(writes)).status
    if thread_ts >= workflow.newest_ts and status != Status.IDLE:
        workflow.set_fields(halted_ts=thread_ts)
        if workflow.status != Status.RUNNING:
            set_status(workflow, status)


@receiver(history_rewritten)
def _on_rewrite(*, workflow: Workflow, **_: Any) -> None:
    # The next read rebuilds the tree. Doing it here would be quadratic for a history posted backwards.
    workflow.set_fields(index_stale=True)
