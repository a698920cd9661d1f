from typing import Any

from django.core.management import CommandError

from checkpoints.packing.unpacking import unpack
from threadfold.errors import BrokenChain
from workflows.management.base import WorkflowsCommand


class Command(WorkflowsCommand):
    help = "Put the rows of packed workflows back. Safe to stop and run again."

    def handle(self, *, ids: list[int], **options: Any) -> None:
        unpacked = failed = 0
        for workflow in self.workflows(ids):
            try:
                if workflow.packed:
                    unpack(workflow)
                    unpacked += 1
            except BrokenChain as error:
                failed += 1
                self.stderr.write(str(error))
        self.stdout.write(f"Unpacked {unpacked:,} workflows.")
        if failed:
            raise CommandError(f"{failed} workflows could not be unpacked.")
