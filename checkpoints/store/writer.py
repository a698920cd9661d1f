"""The one write path. Savers, REST posts and importers all store a checkpoint through `write`."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from django.db import IntegrityError
from django.utils import timezone
from waffle import get_waffle_flag_model

from checkpoints.encoding import codec
from checkpoints.encoding.json import same
from checkpoints.errors import CheckpointConflict, Invalid, NotFound
from checkpoints.models import (
    OWN_HEADER,
    BlobSource,
    CheckpointHeader,
    HeaderContents,
    LegacyCheckpoint,
    lineage_of,
)
from checkpoints.store import queries
from checkpoints.store.blobs import Base, Blobs, derive, encode_body
from checkpoints.store.reader import Reader, Step
from checkpoints.store.signals import checkpoint_written, history_rewritten
from threadfold.cache import cache
from threadfold.records import Record
from threadfold.values import State, content_of, size_of
from workflows import limits, logs
from workflows.conf import options
from workflows.db import connections, statements
from workflows.flags import Flag, is_on
from workflows.models import Workflow

# In the order of the model's fields. The others load on first use.
_COLUMNS = (
    *("id", "owner_id", "thread_id", "title", "status", "incremental"),
    *("newest_ts", "halted_ts", "has_orphans", "message_channel", "index_stale", "generation", "write_count"),
)


@dataclass
class Content:
    """The values of a checkpoint being written."""

    values: State  # may hold channels outside the membership
    channel_keys: list[str] | None
    superseded: State = field(default_factory=dict)
    sent_blobs: bool = False
    sent_legacy: State | None = None

    @cached_property
    def state(self) -> State:
        keys = self.values if self.channel_keys is None else self.channel_keys
        return {channel: self.values[channel] for channel in keys if channel in self.values}


class _Opened(NamedTuple):
    workflow: Workflow  # locked
    shadowing: bool  # it also stores legacy checkpoints
    parent_id: int | None
    header_id: int  # for the new row


def write(
    owner_id: Any,
    record: Record,
    *,
    resolve: Callable[[Base], Content] | None = None,
    current_thread: int | None = None,
    create: bool = True,
) -> CheckpointHeader:
    """Store a checkpoint in one transaction. Writing the same one again updates only its metadata.

    A writer that sends changes passes `resolve`, which gets the parent and gives the values.
    """
    _check_ids(record)
    content = None
    try:
        with connections.writing(), statements.batched():
            opened = _open(owner_id, record, create)
            base = _base(opened.workflow, record, opened.parent_id)
            content = resolve(base) if resolve else Content(record.values, list(record.values))
            header = _store(opened, record, base, content, current_thread)
    except IntegrityError:  # a repeat is rare, so no write spends a round trip on looking for one
        if content is None:
            raise
        with connections.writing():
            return _repeat(Reader(_open(owner_id, record, False).workflow, None), record, content.state)
    if not base.errors:  # for the write of its child
        values = {**base.values, **content.values} if header.has_blobs else content.state
        key = ("base", opened.workflow.generation, header.pk, header.thread_ts)
        cache.keep(key, Base(header, values, list(content.state)), size_of(values, 48) + 8 * len(header.body))
    return header


def _store(
    opened: _Opened, record: Record, base: Base, content: Content, group: int | None
) -> CheckpointHeader:
    workflow, state = opened.workflow, content.state
    header = CheckpointHeader(
        id=opened.header_id,
        workflow_id=workflow.pk,
        parent_id=base.header.pk if base.header else None,
        lineage=lineage_of(record.checkpoint_ns),
        full_size=_checked_size(record, content, state),
        current_thread=_thread_group(base, state) if group is None else group,
        has_blobs=bool(workflow.incremental or content.sent_blobs),
        has_legacy=not workflow.incremental or opened.shadowing or content.sent_legacy is not None,
        thread_ts=record.thread_ts,
        parent_ts=record.parent_ts,
        checkpoint_ns=record.checkpoint_ns,
        channel_keys=content.channel_keys,
    )
    blobs = derive(base, content.values, content.superseded) if header.has_blobs else Blobs()
    _insert(header, HeaderContents(record.fields, record.metadata, blobs.sources))
    blobs.store(workflow.pk, header.pk)
    if header.has_legacy:
        data = codec.encode(state if content.sent_legacy is None else content.sent_legacy)
        LegacyCheckpoint.objects.create(header_id=header.pk, workflow_id=workflow.pk, data=data)
    _link_orphans(workflow, header)
    before = base.state if base.header else None
    checkpoint_written.send(None, workflow=workflow, step=Step(header, before, state, content.superseded))
    return header


def _check_ids(record: Record) -> None:
    limits.check_thread_id(record.thread_id)
    limits.check_namespace(record.checkpoint_ns)
    limits.check_name("thread_ts", record.thread_ts)
    limits.check_name("parent_ts", record.parent_ts or "")
    if not record.thread_ts:
        raise Invalid("thread_ts is empty.", field="thread_ts")
    if record.thread_ts == record.parent_ts:
        raise _own_ancestor(record.thread_ts)


def _checked_size(record: Record, content: Content, state: State) -> int:
    limits.check_channel_count(len(content.channel_keys or state))
    limits.check_name("channel", "".join([*content.values, *(content.channel_keys or ())]), None)
    size = size_of(state) + size_of(record.fields) + size_of(record.metadata)
    limits.check_checkpoint_size(size)
    return size


def _open(owner_id: Any, record: Record, create: bool) -> _Opened:
    connection = connections.current()
    sql = queries.OPEN_WORKFLOW.format(
        **queries.DIALECTS[connection.vendor],
        columns=", ".join(_COLUMNS),
        flags=get_waffle_flag_model()._meta.db_table,
    )
    newest = "" if record.checkpoint_ns else record.thread_ts
    params = [
        *(connection.ops.adapt_datetimefield_value(timezone.now()), newest, newest),
        *(owner_key(owner_id), record.thread_id),
        *(Flag.WRITE_INCREMENTAL_ONLY.value, lineage_of(record.checkpoint_ns), record.parent_ts),
    ]
    while not (rows := statements.query(sql, params)):
        if not create:
            raise NotFound("The workflow has been deleted.")
        Workflow.objects.for_thread(owner_id, record.thread_id)
    *columns, on_for_everyone, parent_id, header_id = rows[0]
    workflow = Workflow.from_db(connection.alias, _COLUMNS, columns)
    workflow.owner_id = owner_id
    logs.note_workflow(workflow.pk)
    shadowing = not (on_for_everyone or is_on(Flag.WRITE_INCREMENTAL_ONLY, owner_id))
    return _Opened(workflow, shadowing, parent_id, header_id)


def find_workflow(owner_id: Any, thread_id: str) -> int | None:
    for (workflow_id,) in statements.query(queries.FIND_WORKFLOW, [owner_key(owner_id), thread_id]):
        logs.note_workflow(workflow_id)
        return int(workflow_id)
    return None


def owner_key(owner_id: Any) -> Any:
    """A user's primary key as raw SQL needs it. It may be a UUID."""
    return Workflow._meta.get_field("owner").get_db_prep_value(owner_id, connections.current())


def _base(workflow: Workflow, record: Record, parent_id: int | None) -> Base:
    if record.parent_ts is None:
        return Base()
    if cached := cache.take(("base", workflow.generation, parent_id, record.parent_ts)):
        return cached
    # Looked up afresh: `parent_id` was read before the wait for the lock.
    reader = Reader(workflow, None)
    parent = reader.find(record.parent_ts, record.checkpoint_ns)
    return Base.read(reader, parent) if parent else Base()


def _thread_group(base: Base, state: State) -> int:
    if base.header is None:
        return 0
    for channel in options.MESSAGE_CHANNELS:
        if channel in base.alive and channel in base.values and channel in state:
            before, after = content_of(base.values[channel]), content_of(state[channel])
            if isinstance(before, list) and isinstance(after, list) and len(after) < len(before):
                return base.header.current_thread + 1
    return base.header.current_thread


def _insert(header: CheckpointHeader, body: HeaderContents) -> None:
    header.contents = body
    header.body = encode_body(header)
    body.sources.update(
        {c: BlobSource(header.pk, weight) for c, (at, weight) in body.sources.items() if at == OWN_HEADER}
    )
    row = (
        *(header.pk, header.workflow_id, header.parent_id, header.lineage, header.full_size),
        *(header.current_thread, header.has_blobs, header.has_legacy),
        *(header.thread_ts, header.parent_ts, header.checkpoint_ns),
        *(None if header.channel_keys is None else json.dumps(header.channel_keys), header.body),
    )
    statements.insert_later(queries.INSERT_HEADER, [row])


def _repeat(reader: Reader, record: Record, state: State) -> CheckpointHeader:
    header = reader.get(record.thread_ts, record.checkpoint_ns)
    if header.parent_ts != record.parent_ts:
        parent = reader.find(record.parent_ts, record.checkpoint_ns) if record.parent_ts else None
        if parent and header in reader.ancestors(parent):
            raise _own_ancestor(record.thread_ts)
        raise CheckpointConflict(f"Checkpoint {record.thread_ts} already exists with another parent.")
    stored = reader.values(header)
    if stored.keys() != state.keys() or not all(same(stored[channel], state[channel]) for channel in state):
        raise CheckpointConflict(f"Checkpoint {record.thread_ts} already exists with other values.")
    if record.metadata != header.contents.metadata:
        old_source = header.metadata_value("source")
        header.body = encode_body(header, metadata=record.metadata)
        header.save(update_fields=["body"])
        del header.contents
        if (
            header.metadata_value("source") != old_source
        ):  # it decides which checkpoints `parent_ts` passes over
            history_rewritten.send(None, workflow=reader.workflow)
    return header


def _link_orphans(workflow: Workflow, header: CheckpointHeader) -> None:
    """A whole checkpoint may arrive before its parent. Link the two when the parent comes."""
    if workflow.has_orphans:
        orphans = workflow.headers.filter(lineage=header.lineage, parent=None, parent_ts=header.thread_ts)
        if orphans.exists():
            path = [header, *Reader(workflow).ancestors(header)]
            if path[-1].parent_ts == header.thread_ts:
                raise _own_ancestor(header.thread_ts)
            orphans.update(parent=header.pk)
            history_rewritten.send(None, workflow=workflow)
    elif header.parent_ts and not header.parent_id:
        workflow.set_fields(has_orphans=True)


def _own_ancestor(thread_ts: str) -> Invalid:
    return Invalid(f"Checkpoint {thread_ts} would be its own ancestor.", field="parent_ts")
