"""Copying a thread. The copy gives up a step that is under way, or both threads could carry it out."""

import uuid
from dataclasses import replace
from typing import Any

from langgraph.pregel import Pregel

from chat.engine.abandoning import give_up
from chat.engine.preparing import start_at
from chat.engine.spec import RunKind, RunSpec
from chat.engine.threads import LockedThread
from chat.engine.updating import Fork
from chat.live.status import Status, current_status
from chat.models import Run
from checkpoints.execution.step import PendingStep
from checkpoints.execution.tasks import errors_of
from checkpoints.models import CheckpointHeader
from checkpoints.store import rewrite
from workflows.models import Workflow


def copy_thread(
    source: Workflow, owner_id: Any, thread_id: str, graph: Pregel, spec: RunSpec
) -> tuple[LockedThread, CheckpointHeader | None]:
    """Gives the copy, and the end there of the branch that `spec` names. Call it in a write transaction."""
    copy = rewrite.copy(source, thread_id, owner_id)
    copy.set_fields(agent=spec.graph, external=False)
    thread = LockedThread(copy, graph, spec, uuid.uuid4())
    header = thread.head(spec.checkpoint_id)
    if header is None:
        return thread, None
    runs = list(source.runs.filter(head_ts=header.thread_ts).order_by("created_at"))
    step = PendingStep(thread.reader, header, runs)
    # This run records how the copy begins, and its settings.
    run = Run(id=thread.run_id, workflow=copy, status=Run.Status.SUCCEEDED)
    if step.progress().status == Status.FAILED and not step.open_interrupts and not step.has_moved_on:
        errors = errors_of(each.task for each in step.tasks)
        run.status = Run.Status.FAILED
        run.error, run.failed_node = (
            (runs[-1].error, runs[-1].failed_node) if runs else (errors[0]["message"], errors[0]["node"])
        )
    elif step.tasks:
        closed = give_up(thread, step)
        header = Fork(thread, header).write({}) if closed is header else closed
    start_at(run, header, replace(spec, kind=RunKind.RETRY))
    run.save(force_insert=True)
    copy.set_fields(status=current_status(copy, run))
    return thread, header
