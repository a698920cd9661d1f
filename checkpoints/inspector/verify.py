"""Checking that everything a workflow stores can still be read."""

from collections.abc import Callable, Iterator
from functools import partial

from checkpoints.models import CheckpointHeader
from checkpoints.store.fold import unlisted
from checkpoints.store.reader import Reader
from threadfold.errors import BrokenChain, NotFound
from workflows.consistency import consistent_read
from workflows.db.batches import batches
from workflows.models import Workflow


def verify(workflow: Workflow) -> list[str]:
    """One sentence for each fault, which names its checkpoint or its archive. A packed workflow stays so."""
    try:
        return consistent_read(workflow, lambda: list(_verify(workflow)), keep_packed=True)
    except BrokenChain as error:  # its archive is damaged
        return [str(error)]
    except NotFound:  # it has been deleted meanwhile
        return []


def _verify(workflow: Workflow) -> Iterator[str]:
    reader = Reader(workflow, None)
    headers = list(reader.headers)
    yield from _check_links(workflow, headers)
    for step in reader.walk(headers, strict=False):
        if step.error:
            yield str(step.error)
            continue
        yield from _faults(partial(unlisted, step.header))
        if step.header.has_legacy and step.header.has_blobs:
            yield from _faults(partial(reader.legacy, step.header))
    for batch in batches(headers, 50):
        if any(_faults(partial(reader.writes, batch))):
            for header in batch:
                yield from _faults(partial(reader.writes, [header]))


def _faults(read: Callable[[], object]) -> Iterator[str]:
    try:
        read()
    except BrokenChain as error:
        yield str(error)


def _check_links(workflow: Workflow, headers: list[CheckpointHeader]) -> Iterator[str]:
    by_id = {header.pk: header for header in headers}
    if workflow.newest_ts and not any(h.thread_ts == workflow.newest_ts and not h.lineage for h in headers):
        yield f"Checkpoint {workflow.newest_ts}, the newest, is missing."
    for header in headers:
        if header.parent_id and header.parent_id not in by_id:
            yield f"Checkpoint {header.parent_ts}, the parent of {header.thread_ts}, is missing."
        elif header.parent_id and by_id[header.parent_id].thread_ts != header.parent_ts:
            yield f"Checkpoint {header.thread_ts} has a damaged link to its parent."
    reached_from: dict[int | None, int] = {}
    for start in by_id:
        pk = start
        while pk in by_id and pk not in reached_from:
            reached_from[pk] = start
            pk = by_id[pk].parent_id or 0
        if pk in by_id and reached_from[pk] == start:
            yield f"Checkpoint {by_id[pk].thread_ts} is its own ancestor."
    strays = workflow.blobs.exclude(header__in=workflow.headers.values("pk")).values_list("header", flat=True)
    for header_id in strays.distinct():
        yield f"The header with row id {header_id} is missing, but its blobs are still here."
