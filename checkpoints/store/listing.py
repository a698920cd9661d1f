"""Finding checkpoints across workflows, in their rows and in archives. It unpacks nothing.

Metadata is compressed in the header, and has no index that each write would pay for. So a search reads
the headers that it concerns, once.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any

from django.db.models import Max, Q, QuerySet

from checkpoints.encoding.equality import matches
from checkpoints.models import ArchivePart, CheckpointHeader, lineage_of
from checkpoints.packing.unpacking import archived_headers
from threadfold.errors import BrokenChain
from threadfold.records import Search
from threadfold.values import NONE
from workflows import limits
from workflows.db import connections
from workflows.db.batches import batches
from workflows.models import Workflow

_BATCH = 1000


def matching(owner_id: Any, search: Search) -> list[CheckpointHeader]:
    """The newest `search.limit` that match, newest first, each with its workflow."""
    names = (search.thread_id, search.checkpoint_ns, search.thread_ts, search.before, *(search.cursor or ()))
    limits.check_name("An id", "".join(map(str, names)), None)
    most = max(search.limit, 1)
    with _snapshot():
        found = list(islice(_in_rows(owner_id, search), most))
        for workflow_id, newest_ts in _archives(owner_id, search):
            if len(found) == most and newest_ts < found[-1].thread_ts:
                break
            found = heapq.nlargest(most, chain(found, _in_archive(workflow_id, search)), key=_position)
    return found


def _position(header: CheckpointHeader) -> tuple[str, int]:
    return header.thread_ts, header.pk


@contextmanager
def _snapshot() -> Iterator[None]:
    """A read-only transaction, in which each workflow is either packed or not, whatever happens meanwhile."""
    connection = connections.current()
    if connection.in_atomic_block:
        yield
        return
    with connection.cursor() as cursor:  # not `atomic`, which would take SQLite's write lock
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ" if connections.is_postgres() else "BEGIN")
        try:
            yield
        finally:
            cursor.execute("COMMIT")


def _archives(owner_id: Any, search: Search) -> list[tuple[int, str]]:
    """The packed workflows that may hold a match, each with the id of its newest checkpoint, newest first."""
    parts = ArchivePart.objects.filter(workflow__owner=owner_id, checkpoints__gt=0)
    if search.thread_id is not None:
        parts = parts.filter(workflow__thread_id=search.thread_id)
    for bound in (search.thread_ts, search.before, search.cursor and search.cursor[0]):
        if bound is not None:
            parts = parts.filter(oldest_ts__lte=bound)
    return list(parts.values_list("workflow").annotate(newest=Max("newest_ts")).order_by("-newest"))


def _in_archive(workflow_id: int, search: Search) -> Iterator[CheckpointHeader]:
    workflow = Workflow.objects.existing(workflow_id)
    for header in archived_headers(workflow_id):
        if (
            search.checkpoint_ns in (None, header.checkpoint_ns)
            and search.thread_ts in (None, header.thread_ts)
            and (search.before is None or header.thread_ts < search.before)
            and (search.cursor is None or _position(header) < tuple(search.cursor))
            and (not search.metadata or _has_metadata(header, search))
        ):
            header.workflow = workflow
            yield header


def _in_rows(owner_id: Any, search: Search) -> Iterator[CheckpointHeader]:
    candidates = _candidates(owner_id, search).order_by("-thread_ts", "-pk")
    if not search.metadata:
        yield from candidates.select_related("workflow").defer("body")[: max(search.limit, 1)]
        return
    for batch in batches(candidates.values_list("pk", flat=True), _BATCH):
        ids = [header.pk for header in _bodies(batch) if _has_metadata(header, search)]
        found = CheckpointHeader.objects.select_related("workflow").defer("body").in_bulk(ids)
        yield from (found[pk] for pk in ids if pk in found)


def _candidates(owner_id: Any, search: Search) -> QuerySet[CheckpointHeader]:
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
    with _snapshot():
        for header in _all_headers(owner_id):
            with suppress(BrokenChain):  # a damaged header cannot say whose it is, and `verify` names it
                if isinstance(run_id := header.metadata_value("run_id"), str) and run_id in run_ids:
                    found[header.workflow_id].add(header.pk)
    return found


def _all_headers(owner_id: Any) -> Iterator[CheckpointHeader]:
    workflows = Workflow.objects.filter(owner=owner_id)
    ids = CheckpointHeader.objects.filter(workflow__in=workflows).values_list("pk", flat=True)
    for batch in batches(ids, _BATCH):
        yield from _bodies(batch)
    for workflow_id in workflows.filter(packed=True).values_list("pk", flat=True):
        with suppress(BrokenChain):
            yield from archived_headers(workflow_id)


def workflows_holding(thread_ts: str) -> set[int]:
    """The ids of the workflows, of any owner, that have a checkpoint with this id."""
    with _snapshot():
        found = set(CheckpointHeader.objects.filter(thread_ts=thread_ts).values_list("workflow", flat=True))
        parts = ArchivePart.objects.filter(oldest_ts__lte=thread_ts, newest_ts__gte=thread_ts)
        for workflow_id in set(parts.values_list("workflow", flat=True)):
            with suppress(BrokenChain):
                if any(header.thread_ts == thread_ts for header in archived_headers(workflow_id)):
                    found.add(workflow_id)
    return found
