"""Finding an owner's checkpoints by their metadata.

Metadata is compressed in the header, and has no index that each write would pay for. So a search reads
the headers that it concerns, once.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.db.models import Q, QuerySet

from checkpoints.encoding.equality import matches
from checkpoints.models import CheckpointHeader, lineage_of
from threadfold.errors import BrokenChain
from threadfold.records import Search
from threadfold.values import NONE
from workflows import limits
from workflows.db.batches import batches
from workflows.models import Workflow

_BATCH = 1000


def matching(owner_id: Any, search: Search) -> Iterator[CheckpointHeader]:
    """Newest first, each with its workflow."""
    candidates = _candidates(owner_id, search).order_by("-thread_ts", "-pk")
    if not search.metadata:  # in one query, since a page that a removal made short would end the list
        yield from candidates.select_related("workflow").defer("body")[: max(search.limit, 1)]
        return
    for batch in batches(candidates.values_list("pk", flat=True), _BATCH):
        ids = [header.pk for header in _bodies(batch) if _has_metadata(header, search)]
        found = CheckpointHeader.objects.select_related("workflow").defer("body").in_bulk(ids)
        yield from (found[pk] for pk in ids if pk in found)


def _candidates(owner_id: Any, search: Search) -> QuerySet[CheckpointHeader]:
    names = (search.thread_id, search.checkpoint_ns, search.thread_ts, search.before, *(search.cursor or ()))
    limits.check_name("An id", "".join(map(str, names)), None)
    if search.thread_id is None:
        headers = CheckpointHeader.objects.filter(workflow__owner=owner_id)
    else:  # one workflow's id, so that its newest checkpoint is the first entry of an index
        workflow = Workflow.objects.filter(owner=owner_id, thread_id=search.thread_id)
        headers = CheckpointHeader.objects.filter(workflow=workflow.values("pk")[:1])
    if search.checkpoint_ns is not None:
        headers = headers.filter(lineage=lineage_of(search.checkpoint_ns))
    if search.thread_ts is not None:
        headers = headers.filter(thread_ts=search.thread_ts)
    if search.before is not None:
        headers = headers.filter(thread_ts__lt=search.before)
    if search.cursor:
        thread_ts, pk = search.cursor
        headers = headers.filter(Q(thread_ts__lt=thread_ts) | Q(thread_ts=thread_ts, pk__lt=pk))
    return headers


def _bodies(ids: list[int]) -> list[CheckpointHeader]:
    found = CheckpointHeader.objects.only("workflow", "thread_ts", "body").in_bulk(ids)
    return [found[pk] for pk in ids if pk in found]


def _has_metadata(header: CheckpointHeader, search: Search) -> bool:
    stored = header.contents.metadata
    return all(matches(stored.get(key, NONE), wanted) for key, wanted in search.metadata.items())


def of_runs(owner_id: Any, run_ids: set[str]) -> dict[int, set[int]]:
    """By workflow id, the row ids of the headers that these runs wrote."""
    found = defaultdict(set)
    ids = CheckpointHeader.objects.filter(workflow__owner=owner_id).values_list("pk", flat=True)
    for batch in batches(ids, _BATCH):
        for header in _bodies(batch):
            with suppress(BrokenChain):  # a damaged header cannot say whose it is, and `verify` names it
                if isinstance(run_id := header.metadata_value("run_id"), str) and run_id in run_ids:
                    found[header.workflow_id].add(header.pk)
    return found
