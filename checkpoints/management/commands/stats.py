from typing import Any

from django.core.management import CommandError, CommandParser
from django.template.defaultfilters import filesizeformat

from checkpoints.inspector.sizes import Sizes, storage
from checkpoints.models import CheckpointHeader
from workflows.management.base import ThreadfoldCommand
from workflows.models import Workflow


class Command(ThreadfoldCommand):
    help = "Print what is stored, what it would take as full snapshots, and the largest workflows and owners."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--top", type=int, default=10, help="how many of the largest to list (default: 10)"
        )

    def handle(self, *, top: int, **options: Any) -> None:
        if top < 0:
            raise CommandError("--top must be 0 or more.")
        sizes, on_disk, workflows, owners = storage(top)
        facts = {
            "Workflows": f"{Workflow.objects.count():,}",
            "Checkpoints": f"{CheckpointHeader.objects.count():,}",
            "Stored": _bytes(sizes.total),
            "  states": _bytes(sizes.stored) + (sizes.saving and f" ({sizes.saving})"),
            "  pending writes": _bytes(sizes.writes),
            "As full snapshots": _bytes(sizes.full_snapshots),
            "Database, with indexes": _bytes(on_disk),
        }
        for name, fact in facts.items():
            self.stdout.write(f"{name:<24}{fact}")
        # A title is quoted, so that what a user typed cannot steer the terminal.
        self._table(
            "Largest workflows", [(f"{w.pk} {str(w)[:60]!r} of {w.owner}", own) for w, own in workflows]
        )
        self._table("Largest owners", [(str(owner), own) for owner, own in owners])

    def _table(self, title: str, rows: list[tuple[str, Sizes]]) -> None:
        if rows:
            self.stdout.write(f"\n{'Stored':>10}{'As snapshots':>14}  {title}")
        for name, sizes in rows:
            self.stdout.write(f"{_bytes(sizes.total):>10}{_bytes(sizes.full_snapshots):>14}  {name}")


def _bytes(count: int) -> str:
    return filesizeformat(count).replace("\N{NO-BREAK SPACE}", " ")
