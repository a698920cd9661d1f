"""A workflow's status, and what must follow a change of it."""

from functools import partial

from django.db import transaction
from django.utils import timezone

from chat.live import mail
from chat.live.hub import hub
from chat.models import ACTIVE_STATUSES, Run
from chat.models.runs import pending_step
from chat.tree.conversation import Conversation
from checkpoints.execution.status import progress
from workflows.db import rows
from workflows.models import Workflow

Status = Workflow.Status


def current_status(workflow: Workflow, ended: Run | None = None) -> Status:
    """The status where a run has just `ended`, or else at the newest checkpoint."""
    if rows.first(Run, workflow_id=workflow.pk, status=ACTIVE_STATUSES):
        return Status.RUNNING
    conversation = Conversation(workflow)
    tip = conversation.tip(ended.head_ts or None if ended else None)
    if tip is None or (ended and not ended.head_ts):
        return progress([], ended.outcome if ended else None).status
    return pending_step(conversation.reader, tip.header).progress(question_is_open=bool(tip.asking)).status


def set_status(workflow: Workflow, status: str) -> None:
    """Call it with the workflow locked."""
    changed = status != workflow.status
    workflow.set_fields(status=status, updated_at=timezone.now())
    announce(workflow)
    # If the checkpoint that halted has not arrived yet, its arrival sends the mail.
    arrived = workflow.halted_ts <= workflow.newest_ts
    if changed and arrived and status in (Status.INPUT_REQUIRED, Status.FAILED):
        transaction.on_commit(partial(mail.notify, workflow.pk))


def announce(workflow: Workflow) -> None:
    """Wake this process's event streams. Those of other processes notice `updated_at`."""
    if hub.is_watched(workflow.pk):
        transaction.on_commit(partial(hub.wake, workflow.pk))
