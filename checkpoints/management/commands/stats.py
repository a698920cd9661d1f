from typing import Any

from django.core.management import CommandError, CommandParser

from checkpoints.inspector.sizes import Sizes, checkpoint_count, in_units, storage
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
        sizes, on_disk, packed, workflows, owners = storage(top)
        facts = {
            "Workflows": f"{Workflow.objects.count():,}",
            "Checkpoints": f"{checkpoint_count(Workflow.objects.all()):,}",
            "Stored": in_units(sizes.total),
            "  states": in_units(sizes.stored) + (sizes.saving and f" ({sizes.saving})"),
            "  pending writes": in_units(sizes.writes),
            "Packed": f"{packed:,} workflows in {in_units(sizes.archives)} "
            f"({in_units(sizes.archived_rows)} as rows)",
            "As full snapshots": in_units(sizes.full_snapshots),
            "Database, with indexes": in_units(on_disk),
        }
        for name, fact in facts.items():
            self.stdout.write(f"{name:<24}{fact}")
        self._table("Largest workflows", [(_name(workflow), own) for workflow, own in workflows])
        self._table("Largest owners", [(str(owner), own) for owner, own in owners])

    def _table(self, title: str, rows: list[tuple[str, Sizes]]) -> None:
        if rows:
            self.stdout.write(f"\n{'Stored':>10}{'As snapshots':>14}  {title}")
        for name, sizes in rows:
            self.stdout.write(f"{in_units(sizes.total):>10}{in_units(sizes.full_snapshots):>14}  {name}")


def _name(workflow: Workflow) -> str:
    """The title is quoted, so that what a user typed cannot steer the terminal."""
    return f"{workflow.pk} {str(workflow)[:60]!r} of {workflow.owner}{' (packed)' if workflow.packed else ''}"
