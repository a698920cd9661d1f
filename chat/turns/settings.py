"""The config, context and metadata with which a workflow's next run goes on."""

import uuid
from contextlib import suppress

from chat.engine.spec import RunSpec
from chat.models import Run
from checkpoints.store.reader import Reader
from workflows.models import Workflow


def next_spec(workflow: Workflow, checkpoint_id: str | None = None) -> RunSpec:
    """The settings of the run that came to this checkpoint, or else those of the last run."""
    runs = workflow.runs.order_by("-created_at")
    run = (checkpoint_id and _run_at(workflow, checkpoint_id)) or runs.first()
    return RunSpec(workflow.agent, **(RunSpec.of(run).settings() if run else {}))


def _run_at(workflow: Workflow, checkpoint_id: str) -> Run | None:
    run = workflow.runs.filter(head_ts=checkpoint_id).order_by("created_at").last()
    if run is None and (header := Reader(workflow).find(checkpoint_id)):
        with suppress(ValueError):  # an outside agent's run has an id of any kind, or none
            run = workflow.runs.filter(pk=uuid.UUID(str(header.metadata_value("run_id")))).first()
    return run
