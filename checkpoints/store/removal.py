"""Removing checkpoints. The rest keep their rows, each as a child of its nearest remaining ancestor."""

import copy
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from django.db.models import Max

from checkpoints.encoding.fields import pack_id
from checkpoints.models import CheckpointBlob, CheckpointHeader, lineage_of
from checkpoints.store import deletions
from checkpoints.store.ancestry import parents_first
from checkpoints.store.blobs import Base, derive
from checkpoints.store.chunks.writing import delete_unused
from checkpoints.store.fold import unlisted
from checkpoints.store.reader import Reader
from checkpoints.store.signals import tell_of_rewrite
from checkpoints.store.threads import delete_if_empty, locked_thread
from threadfold.errors import RemovalRefused
from threadfold.records import Record
from workflows.db import connections, statements
from workflows.db.batches import batches
from workflows.models import Workflow

_BATCH = 500


class _Parent(NamedTuple):
    pk: int | None
    thread_ts: str | None


def remove(workflow_ids: Iterable[int], doomed: Callable[[CheckpointHeader, bool], bool]) -> None:
    """Remove the checkpoints that are `doomed`, which is also told if one is its lineage's newest.

    This only tidies a history, so an agent that is running on it may go on.
    """
    with connections.write_transaction():
        for workflow in Workflow.objects.select_for_update().filter(pk__in=list(workflow_ids)).order_by("pk"):
            headers = list(workflow.headers.order_by("thread_ts"))
            newest = {header.lineage: header for header in headers}
            gone = {header.pk for header in headers if doomed(header, newest[header.lineage] is header)}
            if gone:
                _remove(workflow, gone, ())


def remove_rows(workflow: Workflow, header_ids: Collection[int], write_ids: Collection[int] = ()) -> None:
    """Delete checkpoints with all that is theirs, and single pending writes. The workflow must be locked.

    A write that would continue one of these checkpoints is refused from now on.
    """
    # The stronger lock also holds off the pending writes that take no writer's lock.
    list(Workflow.objects.select_for_update().filter(pk=workflow.pk).values("pk"))
    gone = Reader(workflow, None).by_id(header_ids).values()
    deletions.remember(workflow, ((header.checkpoint_ns, header.thread_ts) for header in gone))
    _remove(workflow, header_ids, write_ids)


def remove_leftovers(owner_id: Any, refused: Record) -> None:
    """Treat a checkpoint that was refused as deleted too, since LangGraph goes on to send its children.

    Its pending writes, and the subgraphs that its step called, can have arrived before it.
    """
    with connections.write_transaction():
        created = Workflow.objects.for_thread(owner_id, refused.thread_id)[1]
        workflow = locked_thread(owner_id, refused.thread_id, create=True)  # another refusal may delete it
        if Reader(workflow, None).find(refused.thread_ts, refused.checkpoint_ns):
            return
        deletions.remember(workflow, [(refused.checkpoint_ns, refused.thread_ts)])
        own = {"lineage": lineage_of(refused.checkpoint_ns), "thread_ts": pack_id(refused.thread_ts)}
        write_ids = list(workflow.writes.filter(**own).values_list("pk", flat=True))
        header_ids = [] if refused.checkpoint_ns else _called_by(workflow, refused)
        if write_ids or header_ids:
            remove_rows(workflow, header_ids, write_ids)
        if created or write_ids or header_ids:
            delete_if_empty(workflow)


def _called_by(workflow: Workflow, refused: Record) -> list[int]:
    """Under `durability="exit"`, a checkpoint stands for all the steps since its parent."""
    after = refused.parent_ts or ""
    stored = set(workflow.headers.filter(lineage=0, thread_ts__gt=after).values_list("thread_ts", flat=True))
    found = []
    for header in workflow.headers.filter(lineage__gt=0, thread_ts__gt=after):
        callers = header.metadata_value("parents")
        caller = callers.get("") if isinstance(callers, dict) else None
        if isinstance(caller, str) and after < caller <= refused.thread_ts and caller not in stored:
            found.append(header.pk)
    return found


def _remove(workflow: Workflow, header_ids: Collection[int], write_ids: Collection[int]) -> None:
    reader = Reader(workflow, None)
    headers = {header.pk: header for header in reader.headers}
    moved, blobs = _rebased(reader, headers, _new_parents(workflow, headers, header_ids))
    for batch in batches([*header_ids, *(header.pk for header in moved)], _BATCH):
        workflow.blobs.filter(header__in=batch).delete()
    for batch in batches(header_ids, _BATCH):
        for lineage in {headers[pk].lineage for pk in batch}:
            names = [pack_id(headers[pk].thread_ts) for pk in batch if headers[pk].lineage == lineage]
            workflow.writes.filter(lineage=lineage, thread_ts__in=names).delete()
        workflow.legacy_checkpoints.filter(header__in=batch).delete()
        workflow.headers.filter(pk__in=batch).delete()
    for batch in batches(write_ids, _BATCH):
        workflow.writes.filter(pk__in=batch).delete()
    CheckpointHeader.objects.bulk_update(moved, ["parent", "parent_ts", "body"], _BATCH)
    statements.insert_rows(CheckpointBlob, blobs)
    delete_unused(workflow)
    newest = workflow.headers.filter(lineage=0).aggregate(thread_ts=Max("thread_ts"))
    workflow.set_fields(newest_ts=newest["thread_ts"] or "")
    tell_of_rewrite(workflow)


def _new_parents(
    workflow: Workflow, headers: dict[int, CheckpointHeader], gone: Collection[int]
) -> dict[int, _Parent]:
    """The parent-to-be of each checkpoint that stays but loses an ancestor, on whose blobs it may build."""
    stand_ins: dict[int | None, _Parent] = {}  # for each one that goes, its nearest ancestor that stays
    parents = {}
    for header in parents_first(list(headers.values())):
        parent = stand_ins.get(header.parent_id, _Parent(header.parent_id, header.parent_ts))
        if header.pk in gone:
            stand_ins[header.pk] = parent
        elif header.parent_id in gone or header.parent_id in parents:
            parents[header.pk] = parent
            if header.parent_id in gone and (channels := header.delta_channels()):
                raise RemovalRefused(
                    f"Thread {workflow.thread_id!r} keeps {channels[0]!r} in a DeltaChannel, and checkpoint "
                    f"{header.thread_ts} needs the removed checkpoints to rebuild it. Nothing was removed."
                )
    return parents


def _rebased(
    reader: Reader, headers: dict[int, CheckpointHeader], parents: dict[int, _Parent]
) -> tuple[list[CheckpointHeader], list[dict[str, Any]]]:
    """Those headers as they will be, and their new blobs. The old rows stay until all have been read."""
    moved, rows = [], []
    children = Counter(parent.pk for parent in parents.values())
    bases: dict[int | None, Base] = {}
    for step in reader.walk(headers[pk] for pk in parents):
        header = copy.copy(step.header)
        header.parent_id, header.parent_ts = parents[header.pk]
        children[header.parent_id] -= 1
        base = (
            bases.get(header.parent_id) if children[header.parent_id] else bases.pop(header.parent_id, None)
        )
        parent_is_due = not base and header.parent_id in parents  # so the blobs that it has now will go
        # Blobs build only on older rows.
        if header.parent_id not in headers or header.parent_id > header.pk or parent_is_due:
            base = Base()
        base = base or Base.read(reader, headers[header.parent_id or 0])
        values = {**step.state, **unlisted(step.header)}
        if header.has_blobs:
            blobs = derive(base, values, step.superseded, header.channel_keys)
            header.set_contents(header.contents._replace(sources=blobs.sources))
            rows += blobs.rows(reader.workflow, header.pk)
        if children[header.pk]:
            bases[header.pk] = Base(header, {**base.values, **values}, list(step.state))
        moved.append(header)
    return moved, rows
