"""What the store tells the apps above it. A change is told in its transaction, with the workflow locked."""

from django.dispatch import Signal

from workflows.models import Workflow

# A checkpoint was added. Arguments: `workflow`, and `step`, a `Step`.
checkpoint_written = Signal()

# New pending writes are about to be stored, and a receiver may refuse them. Nothing is locked yet.
# Arguments: `owner_id`, `address`, `writes`.
writes_arriving = Signal()

# Top-level pending writes were stored after a newer checkpoint, which may be their checkpoint's child.
# Arguments: `workflow`, `thread_ts`, `channels`.
writes_came_late = Signal()

# A top-level task stopped at an interrupt or an error. Arguments: `workflow`, `thread_ts`, `writes`.
task_halted = Signal()

# Checkpoints were removed or got another parent, so what was derived from them is void. Argument: `workflow`.
history_rewritten = Signal()


def tell_of_rewrite(workflow: Workflow) -> None:
    workflow.void_caches()
    history_rewritten.send(None, workflow=workflow)
