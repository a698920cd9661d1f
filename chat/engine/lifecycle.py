"""A run's status: waiting for it, ending it, and noticing that its process has died."""

import threading
import uuid
from datetime import timedelta
from weakref import WeakValueDictionary

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from chat.engine import lease
from chat.live.status import current_status, set_status
from chat.models import ACTIVE_STATUSES, Run
from threadfold.errors import NotFound
from workflows.conf import options
from workflows.db import connections, rows
from workflows.limits import storable
from workflows.models import Workflow

# Set when the process is about to end.
stop_waiting = threading.Event()
# For each run that a request in this process is waiting for.
_endings: WeakValueDictionary[uuid.UUID, threading.Event] = WeakValueDictionary()


def get(workflow: Workflow, run_id: uuid.UUID) -> Run:
    run = rows.first(Run, id=run_id, workflow_id=workflow.pk)
    if run is None:
        raise NotFound("No such run.")
    run.workflow = workflow
    return run


def wait(run: Run) -> Run:
    """The run once it has ended, or as it is when this process stops."""
    ended, pause = _endings.setdefault(run.pk, threading.Event()), 0.02
    while (run := get(run.workflow, run.pk)).active and not stop_waiting.is_set():
        connections.release()
        ended.wait(pause)  # only a run that ends in another process is noticed by polling
        pause = min(pause * 1.5, 0.5)
    return run


def cancel(run: Run) -> None:
    end(run, Run.Status.CANCELLED)


def end(run: Run, status: str, error: str = "", *, paused: bool = False) -> None:
    """End a run, unless it has ended. From this moment its saver refuses to write."""
    with connections.write_transaction():
        workflow = Workflow.objects.locked(run.workflow_id)
        changes = {
            "status": status,
            "error": storable(error),
            "error_type": run.error_type,
            "failed_node": storable(run.failed_node),
            "paused": paused,
            "heartbeat_at": timezone.now(),
        }
        # Anyone may cancel it, but only the process that holds it may say how it went.
        if status == Run.Status.CANCELLED:
            ended = rows.update(Run, changes, id=run.pk, status=ACTIVE_STATUSES)
        else:
            ended = lease.change(run, **changes)
        if ended:
            set_status(workflow, current_status(workflow, get(workflow, run.pk)))
            transaction.on_commit(lambda: _endings.get(run.pk, threading.Event()).set())


def overdue(runs: QuerySet[Run]) -> QuerySet[Run]:
    """The active runs whose heartbeat has stopped."""
    lease = timedelta(seconds=options.RUN_LEASE_SECONDS)
    return runs.filter(status__in=ACTIVE_STATUSES, heartbeat_at__lt=timezone.now() - lease)
