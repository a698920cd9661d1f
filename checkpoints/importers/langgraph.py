"""Copying one thread from another saver's database, and checking the copy."""

import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from checkpoints.encoding.json import plain_item, same
from checkpoints.errors import Conflict
from checkpoints.importers import json_rows
from checkpoints.importers.sources import Source
from checkpoints.store.pending import write_pending
from checkpoints.store.reader import Reader
from checkpoints.store.writer import write
from threadfold.records import Address, Record
from threadfold.values import NONE, State, digest_of
from workflows.db.batches import batches
from workflows.db.connections import writing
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
        with writing():
            for checkpoint_ns, thread_ts, writes in writes_batch:
                write_pending(owner_id, Address(thread_id, checkpoint_ns, thread_ts), writes)
                expected_writes[checkpoint_ns, thread_ts] = {hash(each) for each in writes}

    expected, dates = {}, []
    for batch in batches(source.records(thread_id), _PER_TRANSACTION):
        with writing():
            for record in batch:
                fields = _digest({**record.fields})
                expected[_place(record)] = (record.parent_ts, fields, _digest(record.values))
                if _place(record) not in present:
                    write(owner_id, record)
                if not record.checkpoint_ns:
                    newest = record
                if date := _date(record):
                    dates.append(date)
                advance()

    workflow = Workflow.objects.get(owner=owner_id, thread_id=thread_id)
    if dates:
        continued_here = [before.updated_at] if before and present - expected.keys() else []
        workflow.set_fields(
            created_at=min(workflow.created_at, *dates), updated_at=max(dates + continued_here)
        )
    reader = Reader(workflow, None)
    other_bytes = _compare(reader, expected, expected_writes)
    if other_bytes:
        _compare_as_json(reader, source, other_bytes)
    return Copied(len(expected.keys() - present), _COPIED_UNCUT if other_bytes else _resuming(newest))


def _compare(reader: Reader, expected: dict[_Place, Any], writes: dict[_Place, set[int]]) -> set[_Place]:
    """Check the copy against the source's digests. Gives the checkpoints where only the values differ."""
    unchecked, other_bytes = dict(expected), set()
    for header, _, state, *_ in reader.walk(reader.headers):
        place = (header.checkpoint_ns, header.thread_ts)
        if place not in unchecked:
            continue
        parent_ts, fields, values = unchecked.pop(place)
        copied_writes = {hash(each) for each in reader.writes([header])[header.pk]}
        if (parent_ts, fields) != (header.parent_ts, _digest({**header.contents.fields})):
            raise _differs(header.thread_ts)
        if not writes.get(place, set()) <= copied_writes:
            raise _differs(header.thread_ts)
        if values != _digest(state):
            other_bytes.add(place)
    for _, thread_ts in unchecked:
        raise _differs(thread_ts)
    return other_bytes


def _compare_as_json(reader: Reader, source: Source, places: set[_Place]) -> None:
    for record in source.records(reader.workflow.thread_id):
        if _place(record) in places:
            state = reader.values(reader.get(record.thread_ts, record.checkpoint_ns))
            if state.keys() != record.values.keys():
                raise _differs(record.thread_ts)
            if not all(same(state[channel], record.values[channel]) for channel in state):
                raise _differs(record.thread_ts)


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


def _date(record: Record) -> datetime | None:
    try:
        date = datetime.fromisoformat(plain_item(record.fields.get("ts", NONE)))
        return date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC)
    except (TypeError, ValueError, OverflowError):
        return None


def _place(record: Record) -> _Place:
    return record.checkpoint_ns, record.thread_ts


def _differs(thread_ts: str) -> Conflict:
    return Conflict(f"Checkpoint {thread_ts} here differs from the one in the source.")


def _digest(state: State) -> bytes:
    return digest_of(dict(sorted(state.items())))
