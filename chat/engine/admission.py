"""Making a run, if the workflow and its owner may have another. Call these with the workflow locked."""

import uuid
from datetime import timedelta
from functools import partial
from typing import Any

from django.db import transaction
from django.utils import timezone

from chat.engine import dispatch, inputs
from chat.live.status import Status, set_status
from chat.models import ACTIVE_STATUSES, Run
from checkpoints.store import quota
from threadfold.errors import Conflict, ThreadfoldError
from workflows.conf import options
from workflows.models import Workflow


class RunInProgress(Conflict):
    code = "run_in_progress"


class TooManyTurns(ThreadfoldError):
    code = "throttled"
    status = 429


def started_with(workflow: Workflow, key: uuid.UUID | None) -> Run | None:
    """The run that a request with this key has started already."""
    run = Run.objects.filter(pk=key).first() if key else None
    if run and run.workflow_id != workflow.pk:
        raise Conflict("This form was sent before, for another conversation. Reload the page.")
    return run


def admit(workflow: Workflow, key: uuid.UUID | None = None) -> Run:
    """A new run, not yet saved. `key` becomes its id."""
    if workflow.runs.filter(status__in=ACTIVE_STATUSES).exists():
        raise RunInProgress("The agent is still answering. Wait for it, or cancel its run.")
    recent = Run.objects.filter(
        workflow__owner=workflow.owner_id, created_at__gt=timezone.now() - timedelta(minutes=1)
    )
    if recent.count() >= options.TURNS_PER_MINUTE:
        raise TooManyTurns(f"You have reached the limit of {options.TURNS_PER_MINUTE} turns a minute.")
    quota.admit(workflow.owner_id)  # or a tool could run whose result cannot be stored
    set_status(workflow, Status.RUNNING)
    if workflow.external is None:
        workflow.set_fields(external=False)
    return Run(id=key or uuid.uuid4(), workflow=workflow)


def queue(run: Run, start_ts: str, graph_input: dict[str, Any], context: dict[str, Any] | None) -> Run:
    run.start_ts = run.head_ts = start_ts
    run.graph_input = inputs.stored(graph_input, context)
    run.save(force_insert=True)
    transaction.on_commit(partial(dispatch.dispatch, run.pk))
    return run
