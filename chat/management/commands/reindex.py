from typing import Any

from django.core.management import CommandError

from chat.tree.indexer import reindex
from checkpoints.packing.packing import idle_workflows, pack
from threadfold.errors import BrokenChain
from workflows.management.base import WorkflowsCommand
from workflows.models import Workflow


class Command(WorkflowsCommand):
    help = "Rebuild the message tree from the checkpoints."

    def handle(self, *, ids: list[int], **options: Any) -> None:
        rebuilt = damaged = 0
        for workflow in self.workflows(ids):
            rebuilt += 1
            for error in _reindexed(workflow):
                damaged += 1
                self.stderr.write(f"Workflow {workflow.pk}: {error}")
        self.stdout.write(f"Rebuilt the message trees of {rebuilt} workflows.")
        if damaged:
            raise CommandError(f"{damaged} damaged checkpoints were left out.")


def _reindexed(workflow: Workflow) -> list[BrokenChain]:
    """A workflow that was packed is packed again. A damaged archive does not stop the command."""
    was_packed = workflow.packed
    try:
        errors = reindex(workflow)
        if was_packed:
            pack(workflow.pk, idle_workflows(0))
    except BrokenChain as error:
        return [error]
    return errors
