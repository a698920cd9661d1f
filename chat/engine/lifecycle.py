"""A run's status: waiting for it, ending it, and noticing that its process has died."""

import threading
import uuid
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from chat.engine import lease
from chat.live.status import Status, set_status
from chat.models import ACTIVE_STATUSES, Run
from chat.tree.conversation import Conversation
from chat.tree.waiting import open_interrupts
from threadfold.errors import NotFound
from workflows.conf import options
from workflows.db import connections
from workflows.limits import storable
from workflows.models import Workflow

# Set when the process is about to end.
stop_waiting = threading.Event()


def get(workflow: Workflow, run_id: uuid.UUID) -> Run:
    run = workflow.runs.filter(pk=run_id).first()
    if run is None:
        raise NotFound("No such run.")
    return run


def wait(run: Run) -> Run:
    """The run once it has ended, or as it is when this process stops."""
    pause = 0.01
    while run.active and not stop_waiting.is_set():
        connections.release()
        stop_waiting.wait(pause)
        pause = min(pause * 1.3, 0.5)
        run = get(run.workflow, run.pk)
    return run


def end(run: Run, status: str, error: str = "", *, paused: bool = False) -> None:
    """End a run, unless it has ended. From this moment its saver refuses to write."""
    with connections.write_transaction():
        workflow = Workflow.objects.locked(run.workflow_id)
        changes = {
            "status": status,
            "error": storable(error),
            "paused": paused,
            "heartbeat_at": timezone.now(),
        }
        # Anyone may cancel it, but only the process that holds it may say how it went.
        active = workflow.runs.filter(pk=run.pk, status__in=ACTIVE_STATUSES)
        if not (active if status == Run.Status.CANCELLED else lease.held(run)).update(**changes):
            return
        if status == Run.Status.FAILED:
            set_status(workflow, Status.FAILED)
            return
        conversation = Conversation(workflow)
        tip = conversation.tip()
        waiting = paused or (tip and (tip.asking or open_interrupts(conversation.reader, tip.header)))
        set_status(workflow, Status.INPUT_REQUIRED if waiting else Status.IDLE)


def overdue(runs: QuerySet[Run]) -> QuerySet[Run]:
    """The active runs whose heartbeat has stopped."""
    lease = timedelta(seconds=options.RUN_LEASE_SECONDS)
    return runs.filter(status__in=ACTIVE_STATUSES, heartbeat_at__lt=timezone.now() - lease)
