from typing import Any

from django.core.management import CommandError

from chat.tree.indexer import reindex
from workflows.management.base import WorkflowsCommand


class Command(WorkflowsCommand):
    help = "Rebuild the message tree from the checkpoints."

    def handle(self, *, ids: list[int], **options: Any) -> None:
        rebuilt = damaged = 0
        for workflow in self.workflows(ids):
            rebuilt += 1
            for error in reindex(workflow):
                damaged += 1
                self.stderr.write(f"Workflow {workflow.pk}: {error}")
        self.stdout.write(f"Rebuilt the message trees of {rebuilt} workflows.")
        if damaged:
            raise CommandError(f"{damaged} damaged checkpoints were left out.")
