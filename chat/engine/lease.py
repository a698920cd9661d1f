"""A process's hold on a run. It renews the lease while it works, and may write only while it holds it.

A run that is taken over counts one more restart. The old process still has the old count, so nothing
that it tries to store matches the row any more.
"""

import threading
import uuid
from weakref import WeakKeyDictionary

from django.db.models import QuerySet
from django.utils import timezone

from chat.live.status import Status, set_status
from chat.models import ACTIVE_STATUSES, Run
from workflows.db import connections
from workflows.models import Workflow

# Set once this process has been told to stop. It then leaves queued runs to others.
stopping = threading.Event()
# The run that each thread of this process took.
_claimed: WeakKeyDictionary[threading.Thread, Run] = WeakKeyDictionary()


class RunEnded(Exception):
    """The run was cancelled or taken over, so this process may do no more for it."""


def held(run: Run) -> QuerySet[Run]:
    """The run's row, unless it has ended or been taken over since `run` was read."""
    return Run.objects.filter(pk=run.pk, status__in=ACTIVE_STATUSES, restarts=run.restarts)


def in_this_process() -> list[Run]:
    """The runs that a thread of this process has claimed and is still working on."""
    return [run for run in map(_claimed.get, threading.enumerate()) if run]


@connections.with_db_connection
def claim(run_id: uuid.UUID | str) -> Run | None:
    """Take a queued run that has its checkpoint. Of several callers, only one gets it."""
    queued = Run.objects.filter(pk=run_id, status=Run.Status.QUEUED, enqueued=False)
    with connections.write_transaction():
        for workflow_id in queued.values_list("workflow", flat=True):
            workflow = Workflow.objects.locked(workflow_id)
            if not stopping.is_set() and queued.update(
                status=Run.Status.RUNNING, heartbeat_at=timezone.now()
            ):
                set_status(workflow, Status.RUNNING)
                run = _claimed[threading.current_thread()] = workflow.runs.get(pk=run_id)
                return run
    return None


@connections.with_db_connection
def is_held(run: Run) -> bool:
    return held(run).exists()


@connections.with_db_connection
def renew(run: Run) -> bool:
    """Gives whether this process still holds the run."""
    with connections.write_transaction():
        return bool(held(run).update(heartbeat_at=timezone.now()))
