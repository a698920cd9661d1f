from typing import Any

from django.core.management import CommandError

from checkpoints.inspector.sizes import checkpoint_count
from checkpoints.inspector.verify import verify
from workflows.management.base import WorkflowsCommand


class Command(WorkflowsCommand):
    help = "Fold every checkpoint, and name each one that is damaged."

    def handle(self, *, ids: list[int], **options: Any) -> None:
        workflows = checkpoints = faults = 0
        for workflow in self.workflows(ids):
            workflows += 1
            checkpoints += checkpoint_count([workflow])
            for fault in verify(workflow):
                faults += 1
                self.stdout.write(f"Workflow {workflow.pk}: {fault}")
        if faults:
            raise CommandError(
                f"Found {faults} faults in {checkpoints} checkpoints of {workflows} workflows."
            )
        self.stdout.write(f"Verified {checkpoints} checkpoints of {workflows} workflows. All can be read.")
