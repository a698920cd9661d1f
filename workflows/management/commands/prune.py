from datetime import timedelta
from typing import Any

from django.core.management import CommandError, CommandParser
from django.utils import timezone
from tqdm import tqdm

from workflows.deleting import delete_all
from workflows.management.base import ThreadfoldCommand
from workflows.models import Workflow

_MAX_DAYS = 365_000


class Command(ThreadfoldCommand):
    help = "Delete the workflows that have had no activity for a number of days."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--older-than", type=float, metavar="DAYS", required=True)
        parser.add_argument("--dry-run", action="store_true", help="list them and delete nothing")

    def handle(self, *, older_than: float, dry_run: bool, **options: Any) -> None:
        if not 0 <= older_than <= _MAX_DAYS:
            raise CommandError(f"--older-than must be from 0 to {_MAX_DAYS} days.")
        cutoff = timezone.now() - timedelta(days=older_than)
        old = (
            Workflow.objects.filter(updated_at__lt=cutoff)
            .exclude(imported_at__gte=cutoff)
            .exclude(status=Workflow.Status.RUNNING)
            .order_by("pk")
        )
        if dry_run:
            for workflow in old.iterator():
                self.stdout.write(f"{workflow.pk}\t{workflow.updated_at:%Y-%m-%d}\t{workflow.thread_id!r}")
            self.stdout.write(f"Would delete {old.count()} workflows.")
            return
        with tqdm(total=old.count(), unit=" workflows", disable=None, leave=False) as progress:
            deleted = delete_all(old, progress.update)
        self.stdout.write(f"Deleted {deleted} workflows.")
