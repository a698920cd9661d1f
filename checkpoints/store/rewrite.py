"""Writing stored checkpoints again: into a copy of their workflow, or in their other form."""

from typing import Any, Literal

from checkpoints.encoding import codec
from checkpoints.models import CheckpointBlob, CheckpointHeader, LegacyCheckpoint
from checkpoints.store.ancestry import parents_first
from checkpoints.store.blobs import Base, derive
from checkpoints.store.fold import unlisted
from checkpoints.store.pending import write_pending
from checkpoints.store.reader import Reader, Step
from checkpoints.store.writer import Content, write
from threadfold.errors import Conflict
from threadfold.records import Address, Record
from workflows.db import connections, statements
from workflows.db.batches import batches
from workflows.models import Workflow

_BATCH = 100


def copy(source: Workflow, thread_id: str, owner_id: Any = None) -> Workflow:
    """Copy every checkpoint to `thread_id`, which must be new, empty or an earlier copy.

    Without `owner_id` it is the copy that the owner's saver asks for, which alone keeps the secrets in
    the checkpoints' metadata.
    """
    with connections.write_transaction():
        source = Workflow.objects.locked(source.pk)
        target, _ = Workflow.objects.for_thread(
            owner_id or source.owner_id,
            thread_id,
            title=source.title,
            agent=source.agent,
            external=bool(source.external),
            incremental=source.incremental,
        )
        if target == source:
            return target
        ids = ("checkpoint_ns", "thread_ts")
        if set(target.headers.values_list(*ids)) - set(source.headers.values_list(*ids)):
            raise Conflict(f"Thread {thread_id!r} already has checkpoints of its own.")
        reader = Reader(source, None)
        for step in reader.walk(reader.headers):
            _write_again(reader, step, target, keep_secrets=owner_id is None)
    target.reload()
    return target


def _write_again(reader: Reader, step: Step, target: Workflow, *, keep_secrets: bool) -> None:
    header, owner_id, thread_id = step.header, target.owner_id, target.thread_id
    if writes := reader.writes([header])[header.pk]:
        address = Address(thread_id, header.checkpoint_ns, header.thread_ts)
        write_pending(owner_id, address, [*writes], is_copy=True)
    content = Content(
        {**step.state, **unlisted(header)},
        header.channel_keys,
        step.superseded,
        sent_blobs=header.has_blobs,
        sent_legacy=reader.legacy(header) if header.has_legacy else None,
        is_copy=True,
    )
    fields, metadata = header.contents.fields, header.contents.metadata if keep_secrets else header.metadata
    record = Record(thread_id, header.checkpoint_ns, header.thread_ts, header.parent_ts, fields, metadata, {})
    write(owner_id, record, resolve=lambda _: content, current_thread=header.current_thread)


def convert(workflow: Workflow, to: Literal["blobs", "legacy"]) -> int:
    """Write the form that checkpoints lack, and give how many lacked it. Each batch commits alone."""
    workflow.set_fields(incremental=to == "blobs")  # first, so that what is written meanwhile has the form
    reader = Reader(workflow, None)
    lacking = parents_first(list(reader.headers.filter(**{f"has_{to}": False})))
    for batch in batches(lacking, _BATCH):
        with connections.write_transaction():
            workflow.reload(lock=True)
            workflow.void_caches()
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
        blobs = derive(base, state, {}, header.channel_keys)
        statements.insert_rows(CheckpointBlob, blobs.rows(reader.workflow, header.pk))
        header.set_contents(header.contents._replace(sources=blobs.sources))
        header.has_blobs = True
        header.save(update_fields=["body", "has_blobs"])
        base = Base(header, {**base.values, **state}, list(state))
