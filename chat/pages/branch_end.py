"""How a branch stands at its end: its run, its status, and what it waits for."""

from typing import Any

from chat.engine.runs import would_repeat
from chat.models import ACTIVE_STATUSES, Run, Tip
from chat.models.runs import pending_step
from chat.pages.interrupts import waiting_context
from chat.tree.conversation import Conversation
from workflows.models import Workflow


def branch_end(conversation: Conversation, tip: Tip, asked: Run | None) -> dict[str, Any]:
    """For `run.html`, `waiting.html` and `status.html`. `asked` is the run that the address names."""
    workflow, step = conversation.workflow, pending_step(conversation.reader, tip.header)
    active = workflow.runs.filter(status__in=ACTIVE_STATUSES).first()
    run = _run_here(workflow, tip, asked, active)
    status = step.progress(question_is_open=bool(tip.asking)).status
    if run and run.active:
        status = Workflow.Status.RUNNING
    elif step.has_moved_on:
        status = Workflow.Status.IDLE
    return {
        "run": run,
        "run_elsewhere": None if run and run.active else active,
        "status": status,
        "repeats": would_repeat(workflow, run) if run else [],
        **waiting_context(conversation, tip, step),
    }


def _run_here(workflow: Workflow, tip: Tip, asked: Run | None, active: Run | None) -> Run | None:
    """The run that is writing this branch, else the one that ended here, unless another went on from it."""
    head = tip.header.thread_ts
    if active and (active.head_ts == head or str(active.pk) == tip.header.metadata_value("run_id")):
        return active
    run = asked or workflow.runs.filter(head_ts=head).order_by("-created_at").first()
    if run and workflow.runs.filter(start_ts=head, created_at__gt=run.created_at).exists():
        return None
    return run
