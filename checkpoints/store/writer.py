"""The one write path. Savers, REST posts and importers all store a checkpoint through `write`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.db import IntegrityError
from django.utils import timezone
from django.utils.functional import cached_property

from checkpoints.encoding import codec
from checkpoints.encoding.equality import identical_states
from checkpoints.models import CheckpointBlob, CheckpointHeader, HeaderContents, LegacyCheckpoint, lineage_of
from checkpoints.store import deletions, queries, quota
from checkpoints.store.ancestry import links_above
from checkpoints.store.blobs import Base, Blobs, cache_key, derive
from checkpoints.store.orphans import link_orphans, own_ancestor, thread_group
from checkpoints.store.reader import Reader, Step
from checkpoints.store.removal import remove_leftovers
from checkpoints.store.signals import checkpoint_written, tell_of_rewrite
from checkpoints.store.threads import create_thread, opened_for_writing, owner_key
from threadfold.cache import cache
from threadfold.edits import align
from threadfold.errors import CheckpointConflict, Deleted, Invalid, UnknownParent
from threadfold.records import Record
from threadfold.values import State, content_of, size_of
from workflows import limits, metrics
from workflows.conf import options
from workflows.db import connections, statements
from workflows.flags import Flag, is_on
from workflows.models import Workflow
from workflows.search import updating

_UNLESS_STORED = "ON CONFLICT (workflow_id, lineage, thread_ts) DO NOTHING RETURNING id"


@dataclass
class Content:
    """The values of a checkpoint being written."""

    values: State  # may hold channels outside the membership
    channel_keys: list[str] | None
    superseded: State = field(default_factory=dict)
    sent_blobs: bool = False
    sent_legacy: State | None = None
    is_copy: bool = False  # of a checkpoint stored elsewhere, so no limit on messages and no deletion applies

    @cached_property
    def state(self) -> State:
        keys = self.values if self.channel_keys is None else self.channel_keys
        return {channel: self.values[channel] for channel in keys if channel in self.values}


_Resolve = Callable[[Base], Content]


class _Opened(NamedTuple):
    workflow: Workflow  # locked
    also_legacy: bool  # a flag asks for a legacy checkpoint beside the blobs
    parent_id: int | None
    header_id: int | None  # on PostgreSQL, reserved for the new header


@metrics.timed_write("checkpoint")
def write(
    owner_id: Any,
    record: Record,
    *,
    resolve: _Resolve | None = None,
    current_thread: int | None = None,
    create: bool = True,
) -> CheckpointHeader:
    """Store a checkpoint in one transaction. Writing the same one again updates only its metadata.

    A writer that sends changes passes `resolve`, which gets the parent and gives the values.
    """
    _check_ids(record)
    try:
        with suppress(IntegrityError):  # see `_insert_header`; the second try has no cached parent
            return _write(owner_id, record, resolve, current_thread, create)
        return _write(owner_id, record, resolve, current_thread, create)
    except Deleted:
        remove_leftovers(owner_id, record)
        raise


def _write(
    owner_id: Any, record: Record, resolve: _Resolve | None, current_thread: int | None, create: bool
) -> CheckpointHeader:
    # Sending the blobs and the message tree's rows one by one makes a replay 11% slower.
    with connections.write_transaction(), statements.batched():
        opened = _open(owner_id, record, create)
        workflow = opened.workflow
        cached = cache.take(cache_key(workflow, opened.parent_id, record.parent_ts))
        base = cached or _read_base(workflow, record)
        try:
            content = resolve(base) if resolve else Content(record.values, list(record.values))
        except UnknownParent:
            deletions.check_checkpoint(workflow, record)
            raise
        if not (cached or content.is_copy):  # a cached parent was written since the last deletion
            deletions.check_checkpoint(workflow, record)
        if not (record.checkpoint_ns or content.is_copy):
            _check_new_messages(base, content)
        header = _new_header(opened, record, base, content, current_thread)
        if not _store(opened, header, record, base, content, likely_new=bool(cached)):
            return _repeat(Reader(workflow, None), record, content.state)
    if not base.errors:  # for the write of its child, and the read that begins the next run
        known = {**base.values, **content.values}
        values = {c: known[c] for c in header.contents.sources} if header.has_blobs else content.state
        key = cache_key(workflow, header.pk, header.thread_ts)
        cache.keep(key, Base(header, values, list(content.state)), size_of(values, 48) + 8 * len(header.body))
    return header


def _new_header(
    opened: _Opened, record: Record, base: Base, content: Content, given_group: int | None
) -> CheckpointHeader:
    workflow, parent = opened.workflow, base.header
    group = thread_group(parent, base.state, content.state) if parent else 0
    return CheckpointHeader(
        workflow_id=workflow.pk,
        parent_id=parent.pk if parent else None,
        lineage=lineage_of(record.checkpoint_ns),
        full_size=_checked_size(record, content),
        current_thread=group if given_group is None else given_group,
        thread_given=given_group is not None,
        has_blobs=workflow.incremental or content.sent_blobs,
        has_legacy=not workflow.incremental or opened.also_legacy or content.sent_legacy is not None,
        thread_ts=record.thread_ts,
        parent_ts=record.parent_ts,
        checkpoint_ns=record.checkpoint_ns,
        channel_keys=content.channel_keys,
    )


def _store(
    opened: _Opened, header: CheckpointHeader, record: Record, base: Base, content: Content, likely_new: bool
) -> bool:
    """Gives `False`, and stores nothing, if the workflow already has a checkpoint with this id."""
    workflow, blobs = opened.workflow, Blobs()
    if header.has_blobs:
        blobs = derive(base, content.values, content.superseded, content.channel_keys)
    contents = HeaderContents(record.fields, record.metadata, blobs.sources)
    header.body = contents.encoded()
    header.pk = _insert_header(header, opened.header_id, likely_new)
    if header.pk is None:
        return False
    legacy_size = header.full_size if header.has_legacy else 0
    blobs_size = sum(len(blob.edit.data) for blob in blobs.new)
    quota.admit(workflow.owner_id, len(header.body) + legacy_size + blobs_size)
    header.contents = contents.stored_as(header.pk)
    statements.insert_rows_later(CheckpointBlob, blobs.rows(workflow, header.pk))
    if header.has_legacy:
        data = codec.encode(content.state if content.sent_legacy is None else content.sent_legacy)
        LegacyCheckpoint.objects.create(header_id=header.pk, workflow_id=workflow.pk, data=data)
    link_orphans(workflow, header, content.state)
    step = Step(header, base.state if base.header else None, content.state, content.superseded)
    checkpoint_written.send(None, workflow=workflow, step=step)
    return True


def _insert_header(header: CheckpointHeader, reserved_id: int | None, likely_new: bool) -> int | None:
    """Gives its row id, or `None` if the checkpoint is stored already.

    The first child of a checkpoint that this process wrote is almost always new, so its header is sent with
    its blobs to save a round trip. If another process has stored it, that raises `IntegrityError`.
    """
    row = statements.row_of(header) | ({"id": reserved_id} if reserved_id else {})
    if reserved_id and likely_new:
        statements.insert_rows_later(CheckpointHeader, [row])
        return reserved_id
    inserted = statements.insert_rows(CheckpointHeader, [row], _UNLESS_STORED)
    return inserted[0][0] if inserted else None


def _check_ids(record: Record) -> None:
    limits.check_thread_id(record.thread_id)
    limits.check_namespace(record.checkpoint_ns)
    limits.check_name("thread_ts", record.thread_ts)
    limits.check_name("parent_ts", record.parent_ts or "")
    if not record.thread_ts:
        raise Invalid("thread_ts is empty.", field="thread_ts")
    if record.thread_ts == record.parent_ts:
        raise own_ancestor(record.thread_ts)


def _check_new_messages(base: Base, content: Content) -> None:
    """Each takes a row and a reading in the message tree, however few bytes it came in."""
    for channel in options.MESSAGE_CHANNELS:
        for values in (content.values, content.superseded):
            after = content_of(values.get(channel, []))
            if isinstance(after, list) and len(after) > options.MAX_NEW_MESSAGES:
                before = content_of(base.values.get(channel, []))
                parts = align(before if isinstance(before, list) else [], after)
                limits.check_new_messages(sum(isinstance(part, bytes) for part in parts))


def _checked_size(record: Record, content: Content) -> int:
    state = content.state
    limits.check_channel_count(len(content.channel_keys or state))
    limits.check_name("channel", "".join([*content.values, *(content.channel_keys or ())]), None)
    size = size_of(state) + size_of(record.fields) + size_of(record.metadata)
    limits.check_checkpoint_size(size)
    return size


def _open(owner_id: Any, record: Record, create: bool) -> _Opened:
    connection = connections.current()
    params = {
        "owner_id": owner_key(owner_id),
        "thread_id": record.thread_id,
        "now": connection.ops.adapt_datetimefield_value(timezone.now()),
        "top_ts": "" if record.checkpoint_ns else record.thread_ts,
        "lineage": lineage_of(record.checkpoint_ns),
        "parent_ts": record.parent_ts,
        "flag": Flag.WRITE_INCREMENTAL_ONLY.value,
    }
    while not (rows := statements.named(queries.open_workflow(connection.vendor), params)):
        create_thread(owner_id, record.thread_id, allowed=create)
    [row] = rows
    blobs_only = row["flag_is_on"] or is_on(Flag.WRITE_INCREMENTAL_ONLY, owner_id)
    return _Opened(opened_for_writing(row), not blobs_only, row["parent_id"], row["header_id"])


def _read_base(workflow: Workflow, record: Record) -> Base:
    if record.parent_ts is None:
        return Base()
    # The parent is looked up again, since `_open` looked before it waited for the lock.
    reader = Reader(workflow, None)
    parent = reader.find(record.parent_ts, record.checkpoint_ns)
    return Base.read(reader, parent) if parent else Base()


def _repeat(reader: Reader, record: Record, state: State) -> CheckpointHeader:
    header = reader.get(record.thread_ts, record.checkpoint_ns)
    if header.parent_ts != record.parent_ts:
        parent = reader.find(record.parent_ts, record.checkpoint_ns) if record.parent_ts else None
        if parent and header.pk in (link.pk for link in links_above(parent)):
            raise own_ancestor(record.thread_ts)
        raise CheckpointConflict(f"Checkpoint {record.thread_ts} already exists with another parent.")
    if not identical_states(reader.values(header), state):
        raise CheckpointConflict(f"Checkpoint {record.thread_ts} already exists with other values.")
    if record.metadata != header.contents.metadata:
        old_source = header.metadata_value("source")
        header.set_contents(header.contents._replace(metadata=record.metadata))
        header.save(update_fields=["body"])
        if header.metadata_value("source") != old_source:  # the message tree depends on it
            tell_of_rewrite(reader.workflow)
        else:
            reader.workflow.void_caches()
            updating.forget(reader.workflow)
    return header
