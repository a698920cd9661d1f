"""Going on with a run whose process has died or stopped, if that is known to repeat nothing."""

import logging
from datetime import timedelta

from django.utils import timezone

from chat.agents.registry import AgentUnavailable
from chat.engine import lease, lifecycle
from chat.engine.repeats import unfinished_work
from chat.engine.spec import RunSpec
from chat.engine.threads import LockedThread, locked_thread
from chat.models import Run
from workflows.conf import options

logger = logging.getLogger("threadfold")
_STOPPED = "The server stopped while the agent was answering"


def take_over(run: Run) -> None:
    """Fence a running run's process off, and queue the run again or fail it."""
    try:
        with locked_thread(run.workflow, RunSpec.of(run), run.pk) as thread:
            # Read it again, since it may have gone further, or someone else may have got here first.
            current = lease.held(run)
            if current and current.status == Run.Status.RUNNING:
                _restart_or_fail(thread, current)
    except AgentUnavailable as error:
        lifecycle.end(run, Run.Status.FAILED, f"{_STOPPED}. {error}")


def _restart_or_fail(thread: LockedThread, run: Run) -> None:
    """Each checkpoint is stored before its step begins, so only the last one's tasks were running."""
    header = thread.reader.find(run.head_ts) if run.head_ts else None
    work = unfinished_work(thread.graph, thread.spec.graph, thread.step(header)) if header else []
    if work:
        run.failed_node = work[-1].node
        names = ", ".join(dict.fromkeys(each.name for each in work))[:200]
        error = (
            f"The server stopped during {names}, which may or may not have taken effect. "
            "Check that before you try again, since that repeats it."
        )
        lifecycle.end(run, Run.Status.FAILED, error)
    elif run.restarts >= options.RUN_RESTARTS:
        again = f", {run.restarts + 1} times" if run.restarts else ""
        lifecycle.end(run, Run.Status.FAILED, f"{_STOPPED}{again}. Your message is kept; try again.")
    else:
        logger.warning("Run %s has lost its process, and will go on from its last checkpoint.", run.pk)
        lease.change(
            run,
            status=Run.Status.QUEUED,
            restarts=run.restarts + 1,
            draft="",
            draft_id="",
            heartbeat_at=timezone.now() - timedelta(seconds=options.RUN_LEASE_SECONDS),  # due at once
        )
