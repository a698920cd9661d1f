"""A process's hold on a run. It renews the lease while it works, and may write only while it holds it.

A run that is taken over counts one more restart. The old process still has the old count, so nothing
that it tries to store matches the row any more.
"""

import threading
import uuid
from typing import Any
from weakref import WeakKeyDictionary

from django.utils import timezone

from chat.live.status import Status, set_status
from chat.models import ACTIVE_STATUSES, Run
from workflows.db import connections, rows
from workflows.models import Workflow

# Set once this process has been told to stop. It then leaves queued runs to others.
stopping = threading.Event()
# The run that each thread of this process took.
_claimed: WeakKeyDictionary[threading.Thread, Run] = WeakKeyDictionary()


class RunEnded(Exception):
    """The run was cancelled or taken over, so this process may do no more for it."""


def held(run: Run) -> Run | None:
    """The run as it is now, unless it has ended or been taken over since `run` was read."""
    return rows.first(Run, id=run.pk, status=ACTIVE_STATUSES, restarts=run.restarts)


def change(run: Run, **changes: Any) -> bool:
    """Change the run's row if it is `held`, and give whether it was."""
    return rows.update(Run, changes, id=run.pk, status=ACTIVE_STATUSES, restarts=run.restarts)


def in_this_process() -> list[Run]:
    """The runs that a thread of this process has claimed and is still working on."""
    return [run for run in map(_claimed.get, threading.enumerate()) if run]


@connections.with_db_connection
def claim(run_id: uuid.UUID | str) -> Run | None:
    """Take a queued run that has its checkpoint. Of several callers, only one gets it."""
    with connections.write_transaction():
        run = rows.first(Run, id=run_id, status=Run.Status.QUEUED, enqueued=False)
        if run is None:
            return None
        run.workflow, run.status = Workflow.objects.locked(run.workflow_id), Run.Status.RUNNING
        unchanged = {"id": run_id, "status": Run.Status.QUEUED, "restarts": run.restarts}
        changes = {"status": run.status, "heartbeat_at": timezone.now()}
        if stopping.is_set() or not rows.update(Run, changes, **unchanged):
            return None
        if run.workflow.status != Status.RUNNING:
            set_status(run.workflow, Status.RUNNING)
        _claimed[threading.current_thread()] = run
        return run


@connections.with_db_connection
def is_held(run: Run) -> bool:
    return bool(held(run))


@connections.with_db_connection
def renew(run: Run) -> bool:
    """Gives whether this process still holds the run."""
    with connections.write_transaction():
        return change(run, heartbeat_at=timezone.now())
