from typing import Any, Literal

from django.core.management import CommandError, CommandParser

from checkpoints.store.rewrite import convert
from threadfold.errors import BrokenChain, NotFound
from workflows.management.base import WorkflowsCommand


class Command(WorkflowsCommand):
    help = "Write the form that checkpoints lack, and make it the workflow's own. Safe to stop and run again."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--to", choices=["blobs", "legacy"], required=True)
        super().add_arguments(parser)

    def handle(self, *, to: Literal["blobs", "legacy"], ids: list[int], **options: Any) -> None:
        converted = failed = 0
        for workflow in self.workflows(ids):
            try:
                converted += convert(workflow, to)
            except (BrokenChain, NotFound) as error:
                failed += 1
                self.stderr.write(f"Workflow {workflow.pk}: {error}")
        self.stdout.write(f"Converted {converted} checkpoints to {to}.")
        if failed:
            raise CommandError(f"{failed} workflows could not be converted.")
