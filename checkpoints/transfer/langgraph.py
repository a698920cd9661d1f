"""Copying one thread from another saver's database, and checking the copy."""

import uuid
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import xxhash

from checkpoints.encoding.equality import identical_states
from checkpoints.encoding.json import date_in
from checkpoints.store.pending import write_pending
from checkpoints.store.reader import Reader
from checkpoints.store.writer import Content, write
from checkpoints.transfer import json_rows
from checkpoints.transfer.sources import Source
from threadfold.errors import Conflict
from threadfold.records import Address, Record
from threadfold.values import Value, pack
from workflows.db.batches import batches
from workflows.db.connections import write_transaction
from workflows.models import Workflow

_PER_TRANSACTION = 20
_Place = tuple[str, str]  # a checkpoint's namespace and id
_COPIED_UNCUT = (
    "Copied earlier with each JSON value in one piece, so those checkpoints show no messages. "
    "Delete the workflow here and import it again."
)


class Copied(NamedTuple):
    added: int  # checkpoints
    remark: str  # on whether a thread in an old format can be resumed


def import_thread(source: Source, thread_id: str, owner_id: Any, advance: Callable[[], object]) -> Copied:
    """Copy what is not here yet."""
    before = Workflow.objects.filter(owner=owner_id, thread_id=thread_id).first()
    present = set(before.headers.values_list("checkpoint_ns", "thread_ts")) if before else set()
    # Read before anything is stored, so that an unreadable thread leaves nothing.
    newest = first = next(source.records(thread_id))
    if present and _place(first) not in present:
        raise Conflict("A different conversation already has this thread_id.")

    # Writes go first: a `DeltaChannel`'s messages are in the writes of a checkpoint's parent.
    expected_writes = {}
    for writes_batch in batches(source.writes(thread_id), _PER_TRANSACTION):
        with write_transaction():
            for checkpoint_ns, thread_ts, writes in writes_batch:
                write_pending(owner_id, Address(thread_id, checkpoint_ns, thread_ts), writes, is_copy=True)
                expected_writes[checkpoint_ns, thread_ts] = {hash(each) for each in writes}

    expected, dates = {}, []
    for batch in batches(source.records(thread_id), _PER_TRANSACTION):
        with write_transaction():
            for record in batch:
                expected[_place(record)] = _digest(record.parent_ts, record.fields, record.values)
                if _place(record) not in present:
                    _copy(owner_id, record)
                if not record.checkpoint_ns:
                    newest = record
                if date := date_in(record.fields.get("ts")):
                    dates.append(date)
                advance()

    workflow = Workflow.objects.get(owner=owner_id, thread_id=thread_id)
    if dates:
        continued_here = [before.updated_at] if before and present - expected.keys() else []
        workflow.set_fields(
            created_at=min(workflow.created_at, *dates), updated_at=max(dates + continued_here)
        )
    reader = Reader(workflow, None)
    uncut = _compare_closely(reader, source, _compare(reader, expected, expected_writes))
    return Copied(len(expected.keys() - present), _COPIED_UNCUT if uncut else _resuming(newest))


def _copy(owner_id: Any, record: Record) -> None:
    content = Content(record.values, list(record.values), is_copy=True)
    write(owner_id, record, resolve=lambda _: content)


def _compare(reader: Reader, digests: dict[_Place, bytes], writes: dict[_Place, set[int]]) -> set[_Place]:
    """Check that the copy has every checkpoint and write. Gives the checkpoints whose bytes differ."""
    unchecked, other_bytes = dict(digests), set()
    for header, _, state, *_ in reader.walk(reader.headers):
        place = (header.checkpoint_ns, header.thread_ts)
        if place not in unchecked:
            continue
        copied_writes = {hash(each) for each in reader.writes([header])[header.pk]}
        if not writes.get(place, set()) <= copied_writes:
            raise _differs(header.thread_ts)
        if unchecked.pop(place) != _digest(header.parent_ts, header.contents.fields, state):
            other_bytes.add(place)
    for _, thread_ts in unchecked:
        raise _differs(thread_ts)
    return other_bytes


def _compare_closely(reader: Reader, source: Source, places: set[_Place]) -> bool:
    """Check that these checkpoints hold the same data. Gives whether a list is in one piece here."""
    uncut = False
    for record in source.records(reader.workflow.thread_id) if places else ():
        if _place(record) in places:
            header = reader.get(record.thread_ts, record.checkpoint_ns)
            state = reader.values(header)
            if not (
                header.parent_ts == record.parent_ts
                and identical_states(header.contents.fields, record.fields)
                and identical_states(state, record.values)
            ):
                raise _differs(record.thread_ts)
            uncut |= any(isinstance(state[c], bytes) and isinstance(record.values[c], list) for c in state)
    return uncut


def _resuming(newest: Record) -> str:
    try:
        uuid.UUID(newest.thread_ts)
    except ValueError:
        return "Can be read, but not resumed: LangGraph now needs checkpoint ids that are UUIDs."
    classes = json_rows.classes(newest)
    if own := sorted(".".join(path) for path in classes if not json_rows.is_built_by_default(path)):
        return (
            f"Saved as JSON, with objects of {', '.join(own)}. Can be read, but resumed only with "
            "a serialiser that lists those classes in `allowed_json_modules`."
        )
    if classes:
        return (
            "Saved as JSON. Can be resumed by a Python graph with the same channels; "
            "a step that was under way starts again."
        )
    return ""


def _place(record: Record) -> _Place:
    return record.checkpoint_ns, record.thread_ts


def _differs(thread_ts: str) -> Conflict:
    return Conflict(f"Checkpoint {thread_ts} here differs from the one in the source.")


def _digest(parent_ts: str | None, fields: Mapping[str, Value], values: Mapping[str, Value]) -> bytes:
    return xxhash.xxh3_128_digest(pack([parent_ts, sorted(fields.items()), sorted(values.items())]))
