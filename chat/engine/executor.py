"""Executing a queued run in a thread, which supervises the graph on the event loop."""

import asyncio
import logging
import time
import uuid
from concurrent.futures import Future, wait
from contextlib import closing, suppress

from chat.engine import graphs, lease, lifecycle
from chat.engine.attempt import Attempt
from chat.engine.failures import reason
from chat.engine.preparing import prepare
from chat.engine.spec import RunSpec
from chat.engine.threads import locked_thread
from chat.models import ACTIVE_STATUSES, Run
from threadfold.errors import NotFound, ThreadfoldError, Unavailable
from workflows import logs
from workflows.conf import options
from workflows.db import connections, rows

logger = logging.getLogger("threadfold")
_RELAY_SECONDS = 0.05
_CANCEL_SECONDS = 0.25


def execute(run_id: uuid.UUID | str) -> None:
    """Execute a queued run, and then those that are enqueued behind it. Only one caller can claim a run."""
    # If the workflow is gone there is nothing to do. If the database is, the janitor restarts the run.
    with suppress(NotFound, Unavailable):
        next_id: uuid.UUID | str | None = run_id
        while next_id:
            if run := lease.claim(next_id):
                _execute_claimed(run)
            next_id = _prepare_next_in_line(run_id)


def _execute_claimed(run: Run) -> None:
    logs.start_context(run=run.pk, workflow=run.workflow_id)
    status, error, paused = Run.Status.SUCCEEDED, "", False
    with closing(Attempt(run)) as attempt:
        try:
            paused = _supervise(attempt)
        except Unavailable:
            raise
        except BaseException as failure:  # also `CancelledError`, when the run has ended already
            status, error, run.error_type = Run.Status.FAILED, reason(failure), type(failure).__name__
            logger.warning("The run stopped with %s.", run.error_type)
        connections.with_db_connection(lifecycle.end)(run, status, error, paused=paused)


def _supervise(attempt: Attempt) -> bool:
    """Start the graph, then keep its lease, pass on its events and watch for a cancel, outside its loop."""
    run = attempt.run
    task: Future[bool] = asyncio.run_coroutine_threadsafe(attempt.stream(attempt.plan()), graphs.event_loop)
    checked = beaten = time.monotonic()
    while True:
        done = bool(wait([task], _RELAY_SECONDS).done)
        with suppress(Unavailable):
            if not done and (now := time.monotonic()) > checked + _CANCEL_SECONDS:
                beat = now > beaten + options.RUN_LEASE_SECONDS / 5
                checked, beaten = now, now if beat else beaten
                done = not (lease.renew(run) if beat else lease.is_held(run)) and task.cancel()
            attempt.flush(last_time=done)
        if done:
            return task.result()


@connections.with_db_connection
def _prepare_next_in_line(run_id: uuid.UUID | str) -> uuid.UUID | None:
    """Find the checkpoint of the oldest enqueued run of this run's workflow, if none is ahead of it."""
    last = rows.first(Run, id=run_id)
    active = rows.matching(Run, workflow_id=last.workflow_id, status=ACTIVE_STATUSES) if last else []
    run = min(active, key=lambda each: (each.enqueued, each.created_at), default=None)
    if run is None or not run.enqueued or lease.stopping.is_set():
        return None
    spec = RunSpec.of(run)
    try:
        with locked_thread(run.workflow, spec, run.pk) as thread:
            ahead = rows.first(Run, workflow_id=run.workflow_id, status=ACTIVE_STATUSES, enqueued=False)
            if ahead or not lease.held(run):
                return run.pk  # another thread has just prepared or cancelled it
            prepare(thread, run, spec)
            run.save(update_fields=["start_ts", "head_ts", "spec", "enqueued"])
    except Unavailable:
        raise
    except ThreadfoldError as error:
        run.error_type = type(error).__name__
        lifecycle.end(run, Run.Status.FAILED, str(error))
    return run.pk
