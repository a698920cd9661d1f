"""Deleting many workflows at once."""

from collections.abc import Callable

from django.db.models import QuerySet

from workflows.db.batches import batches
from workflows.db.connections import write_transaction
from workflows.models import Workflow

_BATCH = 50


def delete_all(workflows: QuerySet[Workflow], progress: Callable[[int], object] | None = None) -> int:
    """Delete these workflows, and give how many went. The caller has checked that it may.

    Each batch commits alone, so that other writers do not wait for the whole.
    """
    deleted = 0
    for batch in batches(list(workflows.order_by("pk").values_list("pk", flat=True)), _BATCH):
        with write_transaction():
            # Wait for the writes in progress. One of them may make its workflow stop matching.
            list(Workflow.objects.select_for_update().filter(pk__in=batch).order_by("pk").values("pk"))
            matching = list(workflows.filter(pk__in=batch).values_list("pk", flat=True))
            _, counts = Workflow.objects.filter(pk__in=matching).delete()
        deleted += counts.get(Workflow._meta.label, 0)
        if progress:
            progress(len(batch))
    return deleted
