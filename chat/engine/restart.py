"""Going on with a run whose process has died or stopped, where that repeats nothing a person must decide."""

import logging
from datetime import timedelta
from typing import Any

from django.utils import timezone
from langgraph.types import Command

from chat.engine import inputs, lease, lifecycle
from chat.models import Run
from threadfold.errors import Conflict
from workflows.conf import options
from workflows.db import connections
from workflows.models import Workflow

logger = logging.getLogger("threadfold")


def take_over(run: Run) -> None:
    """Fence a running run's process off, and queue the run again or fail it."""
    with connections.write_transaction():
        Workflow.objects.locked(run.workflow_id)
        # Read again: it may have started a tool, or someone else may have got here first.
        for current in lease.held(run).filter(status=Run.Status.RUNNING):
            if obstacle := _obstacle(current):
                lifecycle.end(current, Run.Status.FAILED, obstacle)
                return
            logger.warning("Run %s has lost its process, and will go on from its last checkpoint.", run.pk)
            lease.held(run).update(
                status=Run.Status.QUEUED,
                restarts=run.restarts + 1,
                draft="",
                draft_id="",
                heartbeat_at=timezone.now() - timedelta(seconds=options.RUN_LEASE_SECONDS),  # due at once
            )


def _obstacle(run: Run) -> str | None:
    if tools := sorted({name for names in run.tools_in_flight.values() for name in names}):
        return (
            f"The server stopped during a call of the tool {', '.join(tools)[:200]}, which may or may not "
            "have taken effect. Check that before you try again, since that repeats the call."
        )
    if run.restarts >= options.RUN_RESTARTS:
        again = f", {run.restarts + 1} times" if run.restarts else ""
        return f"The server stopped while the agent was answering{again}. Your message is kept; try again."
    return None


def input_for(run: Run) -> Any:
    """What to hand the graph at `run.head_ts`. `Conflict` if nothing is safe."""
    first_input = inputs.graph_input(run)
    if not run.restarts:
        return first_input
    if run.head_ts == run.start_ts:
        if isinstance(first_input, dict):  # no node has run: the graph first stores its input
            return first_input
        if isinstance(first_input, Command) and run.answers_used < _answers_in(first_input):
            raise Conflict(
                "The server stopped while the agent was acting on your answer. "
                "Check what it has done before you try again."
            )
    # Unlike `None`, this keeps the results of finished tasks, in subgraphs too. It answers no interrupt.
    return Command(resume={})


def _answers_in(command: Command) -> int:
    return len(command.resume) if isinstance(command.resume, dict) else 1
