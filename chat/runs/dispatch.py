"""Where a run executes: in a thread of this process, or in a `worker`. Also the janitor of dead runs."""

import logging
import threading
import time
import uuid
from contextlib import suppress

from django.utils import timezone

from chat.models import Run
from chat.runs import lifecycle
from chat.runs.executor import execute
from workflows.conf import options
from workflows.db import connections
from workflows.errors import Invalid

logger = logging.getLogger("threadfold")
TASK_NAME = "threadfold.run_turn"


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
        threading.Thread(target=execute, args=[run_id], name="threadfold-run", daemon=True).start()


def start_janitor() -> None:
    threading.Thread(target=_sweep_forever, name="threadfold-janitor", daemon=True).start()


def _sweep_forever() -> None:
    while True:
        try:
            sweep()
        except Exception:
            logger.exception("Dead runs could not be looked for.")
        time.sleep(options.RUN_LEASE_SECONDS / 5)


@connections.borrowing
def sweep() -> None:
    lifecycle.fail_abandoned(Run.objects.all())
    # Still queued: its job is waiting, or was lost with a process. A second job for it does no harm.
    for run in lifecycle.overdue(Run.objects.filter(status=Run.Status.QUEUED)):
        Run.objects.filter(pk=run.pk).update(heartbeat_at=timezone.now())
        dispatch(run.pk)
