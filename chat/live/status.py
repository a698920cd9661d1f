"""A workflow's status, and what must follow a change of it."""

from functools import partial

from django.db import transaction
from django.utils import timezone

from chat.live import mail
from chat.live.hub import hub
from workflows.models import Workflow

Status = Workflow.Status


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
