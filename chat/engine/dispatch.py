"""Where a run executes: in a thread of this process, or in a `worker`. The janitor finds lost runs."""

import logging
import threading
import time
import uuid
from contextlib import suppress

from django.utils import timezone

from chat.engine import events, lease, lifecycle, restart
from chat.engine.executor import execute
from chat.models import Run
from threadfold.errors import Invalid, NotFound, ThreadfoldError
from workflows.conf import options
from workflows.db import connections

logger = logging.getLogger("threadfold")
TASK_NAME = "threadfold.run_turn"
THREAD_NAME = "threadfold-run"


def check_runner() -> None:
    if options.RUNNER not in ("threads", "procrastinate"):
        raise Invalid(f"THREADFOLD_RUNNER is {options.RUNNER!r}. Use threads or procrastinate.")
    if options.RUNNER == "procrastinate" and not connections.is_postgres():
        raise Invalid("THREADFOLD_RUNNER=procrastinate needs PostgreSQL. Set DATABASE_URL.")


def dispatch(run_id: uuid.UUID) -> None:
    if options.RUNNER == "procrastinate":
        from procrastinate.contrib.django import app  # installed only on PostgreSQL
        from procrastinate.exceptions import AlreadyEnqueued

        with suppress(AlreadyEnqueued):
            app.configure_task(TASK_NAME, queueing_lock=str(run_id)).defer(run_id=str(run_id))
    else:
        start_thread(run_id)


def start_thread(run_id: uuid.UUID | str) -> threading.Thread:
    thread = threading.Thread(target=execute, args=[run_id], name=THREAD_NAME, daemon=True)
    thread.start()
    return thread


def start_janitor() -> None:
    threading.Thread(target=_sweep_until_stopped, name="threadfold-janitor", daemon=True).start()


def _sweep_until_stopped() -> None:
    last_contact = time.monotonic()
    while not lease.stopping.is_set():
        try:
            connections.ping()
            # Nobody could renew a lease while the database was away. Let the living do so first.
            if time.monotonic() - last_contact > options.RUN_LEASE_SECONDS / 2:
                time.sleep(options.RUN_LEASE_SECONDS / 2)
            last_contact = time.monotonic()
            sweep()
        except ThreadfoldError as error:
            logger.warning("Lost runs could not be looked for. %s", error)
        except Exception:
            logger.exception("Lost runs could not be looked for.")
        lease.stopping.wait(options.RUN_LEASE_SECONDS / 5)


@connections.with_db_connection
def sweep() -> None:
    """Take over the runs whose process has died, and dispatch those that have been queued too long."""
    # Our own are alive, even if a long write or the machine's sleep kept them from saying so.
    own = [run.pk for run in lease.in_this_process()]
    for run in lifecycle.overdue(Run.objects.filter(status=Run.Status.RUNNING).exclude(pk__in=own)):
        with suppress(NotFound):
            restart.take_over(run)
    # Its job is waiting, or was lost with a process. A second job for it does no harm.
    for run in lifecycle.overdue(Run.objects.filter(status=Run.Status.QUEUED)):
        Run.objects.filter(pk=run.pk).update(heartbeat_at=timezone.now())
        dispatch(run.pk)
    events.delete_expired()
