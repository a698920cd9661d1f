from typing import Any

from django.core.management import CommandError, CommandParser

from checkpoints.inspector.sizes import in_units
from checkpoints.packing.packing import idle_workflows, pack
from threadfold.errors import BrokenChain
from workflows.management.base import WorkflowsCommand

_MAX_DAYS = 365_000


class Command(WorkflowsCommand):
    help = "Replace the rows of each idle workflow by one compressed archive. Opening a workflow unpacks it."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--idle-for",
            type=float,
            metavar="DAYS",
            required=True,
            help="how long ago it was last written to",
        )
        parser.add_argument("--dry-run", action="store_true", help="print the sizes and pack nothing")
        super().add_arguments(parser)

    def handle(self, *, idle_for: float, dry_run: bool, ids: list[int], **options: Any) -> None:
        if not 0 <= idle_for <= _MAX_DAYS:
            raise CommandError(f"--idle-for must be from 0 to {_MAX_DAYS} days.")
        idle = idle_workflows(idle_for)
        count = before = after = failed = 0
        for workflow in self.workflows(ids):
            try:
                packed = None if workflow.packed else pack(workflow.pk, idle, dry_run=dry_run)
            except BrokenChain as error:
                failed += 1
                self.stderr.write(f"Workflow {workflow.pk}: {error}")
                continue
            if packed:
                count, before, after = count + 1, before + packed.row_bytes, after + packed.archive_bytes
            elif ids:
                reason = "already packed" if workflow.packed else "empty, running or not idle for that long"
                self.stdout.write(f"Workflow {workflow.pk} is {reason}.")
        self.stdout.write(
            f"{'Would pack' if dry_run else 'Packed'} {count:,} workflows: "
            f"{in_units(before)} of data in rows, {in_units(after)} in archives."
        )
        if failed:
            raise CommandError(f"{failed} workflows could not be packed.")
