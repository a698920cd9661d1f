from datetime import timedelta
from typing import Any

from django.core.management import CommandError, CommandParser
from django.utils import timezone
from tqdm import tqdm

from workflows.db.connections import write_transaction
from workflows.management.base import ThreadfoldCommand
from workflows.models import Workflow

_BATCH = 50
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
            .exclude(status=Workflow.Status.RUNNING)
            .order_by("pk")
        )
        if dry_run:
            for workflow in old.iterator():
                self.stdout.write(f"{workflow.pk}\t{workflow.updated_at:%Y-%m-%d}\t{workflow.thread_id!r}")
            self.stdout.write(f"Would delete {old.count()} workflows.")
            return
        deleted = 0
        with tqdm(total=old.count(), unit=" workflows", disable=None, leave=False) as progress:
            while count := self._delete_batch(old):
                deleted += count
                progress.update(count)
        self.stdout.write(f"Deleted {deleted} workflows.")

    def _delete_batch(self, old: Any) -> int:
        with write_transaction():  # the lock spares a workflow that is being written to right now
            batch = list(old.select_for_update().values_list("pk", flat=True)[:_BATCH])
            Workflow.objects.filter(pk__in=batch).delete()
        return len(batch)
