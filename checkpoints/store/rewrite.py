"""Changes to stored history: copying a workflow, removing checkpoints, and converting between forms."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from checkpoints.encoding import codec
from checkpoints.encoding.fields import pack_id
from checkpoints.errors import Conflict, RemovalRefused
from checkpoints.models import CheckpointHeader, LegacyCheckpoint
from checkpoints.store.blobs import Base, derive, encode_body
from checkpoints.store.fold import unlisted
from checkpoints.store.pending import write_pending
from checkpoints.store.reader import Reader, Step, parents_first
from checkpoints.store.signals import history_rewritten
from checkpoints.store.writer import Content, write
from threadfold.records import Address, Record
from workflows.db import connections
from workflows.db.batches import batches
from workflows.models import Workflow

_BATCH = 100


def copy(source: Workflow, thread_id: str, owner_id: Any = None) -> Workflow:
    """Copy every checkpoint to `thread_id`, which must be new, empty or an earlier copy.

    The copy belongs to `owner_id`, by default the source's owner.
    """
    with connections.writing():
        source = Workflow.objects.locked(source.pk)
        target, _ = Workflow.objects.for_thread(
            owner_id or source.owner_id,
            thread_id,
            title=source.title,
            agent=source.agent,
            incremental=source.incremental,
        )
        if target == source:
            return target
        ids = ("checkpoint_ns", "thread_ts")
        if set(target.headers.values_list(*ids)) - set(source.headers.values_list(*ids)):
            raise Conflict(f"Thread {thread_id!r} already has checkpoints of its own.")
        reader = Reader(source, None)
        for step in reader.walk(reader.headers):
            _write_again(reader, step, target, step.header.parent_ts)
    target.reload()
    return target


def remove(workflow_ids: Iterable[int], doomed: Callable[[CheckpointHeader, bool], bool]) -> None:
    """Remove the checkpoints that are `doomed`, which is also told if one is its lineage's newest.

    The rest are written again, each as a child of its nearest remaining ancestor.
    """
    with connections.writing():
        for workflow in Workflow.objects.select_for_update().filter(pk__in=list(workflow_ids)).order_by("pk"):
            reader = Reader(workflow, None)
            headers = list(reader.headers.order_by("thread_ts"))
            newest = {header.lineage: header for header in headers}
            gone = {header.pk for header in headers if doomed(header, newest[header.lineage] is header)}
            if gone:
                _keep_the_rest(reader, headers, gone)


def _keep_the_rest(reader: Reader, headers: list[CheckpointHeader], gone: set[int]) -> None:
    workflow = reader.workflow
    # Written to a scratch workflow first, because the old rows are being read meanwhile.
    scratch = Workflow.objects.create(
        owner_id=workflow.owner_id, incremental=workflow.incremental, index_stale=True
    )
    nearest: dict[int | None, str | None] = {}
    for step in reader.walk(headers):
        header = step.header
        parent_ts = nearest.get(header.parent_id, header.parent_ts)
        nearest[header.pk] = parent_ts if header.pk in gone else header.thread_ts
        if header.pk in gone:
            for_header = {"lineage": header.lineage, "thread_ts": pack_id(header.thread_ts)}
            workflow.writes.filter(**for_header).delete()
            continue
        if header.parent_id in gone and (channels := header.delta_channels()):
            raise RemovalRefused(
                f"Thread {workflow.thread_id!r} keeps {channels[0]!r} in a DeltaChannel, and checkpoint "
                f"{header.thread_ts} needs the removed checkpoints to rebuild it. Nothing was removed."
            )
        _write_again(reader, step, scratch, parent_ts, with_writes=False)
    for rows in ("headers", "blobs", "legacy_checkpoints"):
        getattr(workflow, rows).all().delete()
        getattr(scratch, rows).update(workflow=workflow)
    scratch.refresh_from_db()
    workflow.set_fields(newest_ts=scratch.newest_ts)
    workflow.void_caches()
    scratch.delete()
    history_rewritten.send(None, workflow=workflow)


def _write_again(
    reader: Reader, step: Step, target: Workflow, parent_ts: str | None, *, with_writes: bool = True
) -> None:
    header, owner_id, thread_id = step.header, target.owner_id, target.thread_id
    if with_writes and (writes := reader.writes([header])[header.pk]):
        write_pending(owner_id, Address(thread_id, header.checkpoint_ns, header.thread_ts), [*writes])
    content = Content(
        {**step.state, **unlisted(header)},
        header.channel_keys,
        step.superseded,
        sent_blobs=header.has_blobs,
        sent_legacy=reader.legacy(header) if header.has_legacy else None,
    )
    record = Record(thread_id, header.checkpoint_ns, header.thread_ts, parent_ts, *header.contents[:2], {})
    write(owner_id, record, resolve=lambda _: content, current_thread=header.current_thread)


def convert(workflow: Workflow, to: Literal["blobs", "legacy"]) -> int:
    """Write the form that checkpoints lack, and give how many lacked it. Each batch commits alone."""
    workflow.set_fields(incremental=to == "blobs")  # first, so that what is written meanwhile has the form
    reader = Reader(workflow, None)
    lacking = parents_first(list(reader.headers.filter(**{f"has_{to}": False})))
    for batch in batches(lacking, _BATCH):
        with connections.writing():
            Workflow.objects.locked(workflow.pk).void_caches()
            still_lacking = reader.headers.filter(
                pk__in=[header.pk for header in batch], **{f"has_{to}": False}
            )
            (_add_blobs if to == "blobs" else _add_legacy)(reader, list(still_lacking))
    return len(lacking)


def _add_legacy(reader: Reader, headers: list[CheckpointHeader]) -> None:
    for step in reader.walk(headers):
        LegacyCheckpoint.objects.create(
            header=step.header, workflow=reader.workflow, data=codec.encode(step.state)
        )
    reader.headers.filter(pk__in=[header.pk for header in headers]).update(has_legacy=True)


def _add_blobs(reader: Reader, headers: list[CheckpointHeader]) -> None:
    base = Base()
    for header in parents_first(headers):
        if not header.parent_id or header.parent_id > header.pk:  # a blob may only build on an older row
            base = Base()
        elif not base.header or base.header.pk != header.parent_id:
            base = Base.read(reader, next(reader.ancestors(header)))
        state = reader.legacy(header)
        blobs = derive(base, state, {})
        blobs.store(reader.workflow.pk, header.pk)
        header.body, header.has_blobs = encode_body(header, sources=blobs.sources), True
        header.save(update_fields=["body", "has_blobs"])
        del header.contents
        base = Base(header, {**base.values, **state}, list(state))
