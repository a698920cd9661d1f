"""Copying one thread from a database of LangGraph's, and checking the copy."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import xxhash
from django.utils import timezone
from langgraph.checkpoint.serde.types import TASKS

from checkpoints.encoding.json import date_in
from checkpoints.store import deletions
from checkpoints.store.pending import write_pending
from checkpoints.store.reader import Reader
from checkpoints.store.writer import Content, write
from checkpoints.transfer import json_rows
from checkpoints.transfer.comparing import Place, check_related, difference, place_of, writes_to_copy
from checkpoints.transfer.sources import Source
from checkpoints.transfer.versions import field_of
from threadfold.errors import Conflict
from threadfold.records import Address, Record
from threadfold.values import Value, pack
from workflows.consistency import consistent_read
from workflows.db.batches import batches
from workflows.db.connections import write_transaction
from workflows.models import Workflow

_PER_TRANSACTION = 20
_IMPORT_AGAIN = "Delete the workflow here and import it again."
_RESTORED = "Checkpoints that had been deleted here are back, because the source still has them."
_COPIED_UNCUT = "Copied earlier with each JSON value in one piece, so those checkpoints show no messages."


class Imported(NamedTuple):
    workflow: Workflow
    added: int  # checkpoints
    remarks: list[str]  # such as what a thread in an old format can and cannot do


def import_thread(source: Source, thread_id: str, owner_id: Any, advance: Callable[[], object]) -> Imported:
    """Copy what is not here yet. A packed workflow to which nothing is added stays packed."""
    before = Workflow.objects.filter(owner=owner_id, thread_id=thread_id).first()
    present = consistent_read(before, partial(_present, source, before), keep_packed=True) if before else {}
    newest = next(source.records(thread_id))  # read first, so that an unreadable thread leaves nothing
    # Writes go first: a `DeltaChannel`'s messages are in the writes of a checkpoint's parent.
    expected_writes = _copy_writes(source, thread_id, owner_id, present)

    expected, dates = {}, []
    for batch in batches(source.records(thread_id), _PER_TRANSACTION):
        with write_transaction():
            for record in batch:
                expected[place_of(record)] = _digest(record.parent_ts, record.fields, record.values)
                if place_of(record) not in present:
                    _copy(owner_id, record)
                if not record.checkpoint_ns:
                    newest = record
                if date := date_in(record.fields.get("ts")):
                    dates.append(date)
                advance()

    workflow = Workflow.objects.get(owner=owner_id, thread_id=thread_id)
    if added := len(expected.keys() - present.keys()):
        workflow.set_fields(imported_at=timezone.now())
    if dates:
        continued_here = [before.updated_at] if before and present.keys() - expected.keys() else []
        workflow.set_fields(
            created_at=min(workflow.created_at, *dates), updated_at=max(dates + continued_here)
        )

    def compare() -> bool:
        reader = Reader(workflow, None)
        return _compare_closely(reader, source, _compare(reader, expected, expected_writes))

    uncut = consistent_read(workflow, compare, keep_packed=True)
    remarks = [f"{_COPIED_UNCUT} {_IMPORT_AGAIN}"] if uncut else list(_remarks(newest))
    if before and deletions.were_deleted(workflow, expected.keys() - present.keys()):
        remarks.append(_RESTORED)
    return Imported(workflow, added, remarks)


def _present(source: Source, workflow: Workflow) -> dict[Place, set[int]]:
    """The checkpoints that are here, each with the hashes of the source's writes that it still needs."""
    reader, there = Reader(workflow, None), source.places(workflow.thread_id)
    check_related(set(reader.headers.values_list("checkpoint_ns", "thread_ts")), there)
    present = {}
    for headers in batches(reader.headers, _PER_TRANSACTION):
        writes_here = reader.writes(headers)
        for header in headers:
            place = (header.checkpoint_ns, header.thread_ts)
            wanted = source.writes(workflow.thread_id, *place)
            present[place] = set(map(hash, writes_to_copy(header.thread_ts, wanted, writes_here[header.pk])))
    return present


def _copy_writes(
    source: Source, thread_id: str, owner_id: Any, present: dict[Place, set[int]]
) -> dict[Place, set[int]]:
    """Gives their hashes. The oldest go first, as the last interrupt or error decides a workflow's status."""
    copied = {}
    for places in batches(source.places_of_writes(thread_id), _PER_TRANSACTION):
        with write_transaction():
            for place in places:
                writes = source.writes(thread_id, *place)
                if place in present:
                    writes = [write for write in writes if hash(write) in present[place]]
                if writes:
                    write_pending(owner_id, Address(thread_id, *place), writes, is_copy=True)
                copied[place] = set(map(hash, writes))
    return copied


def _copy(owner_id: Any, record: Record) -> None:
    content = Content(record.values, list(record.values), is_copy=True)
    write(owner_id, record, resolve=lambda _: content)


def _compare(reader: Reader, digests: dict[Place, bytes], writes: dict[Place, set[int]]) -> set[Place]:
    """Check that the copy has every checkpoint and write. Gives the checkpoints whose bytes differ."""
    unchecked, other_bytes = dict(digests), set()
    for header, _, state, *_ in reader.walk(reader.headers):
        place = (header.checkpoint_ns, header.thread_ts)
        if place not in unchecked:
            continue
        copied_writes = {hash(each) for each in reader.writes([header])[header.pk]}
        if not writes.get(place, set()) <= copied_writes:
            raise _differs(header.thread_ts, "its pending writes")
        if unchecked.pop(place) != _digest(header.parent_ts, header.contents.fields, state):
            other_bytes.add(place)
    for _, thread_ts in unchecked:
        raise Conflict(f"Checkpoint {thread_ts} is missing here.")
    return other_bytes


def _compare_closely(reader: Reader, source: Source, places: set[Place]) -> bool:
    """Check that these checkpoints hold the same data. Gives whether a list is in one piece here."""
    uncut = False
    for checkpoint_ns, thread_ts in sorted(places):
        record = source.record(reader.workflow.thread_id, checkpoint_ns, thread_ts)
        header = reader.get(thread_ts, checkpoint_ns)
        state = reader.values(header)
        here = replace(record, parent_ts=header.parent_ts, fields=header.contents.fields, values=state)
        if what := difference(here, record):
            if TASKS in record.values and TASKS not in state:
                raise Conflict(f"Copied earlier without the Sends of checkpoint {thread_ts}. {_IMPORT_AGAIN}")
            raise _differs(thread_ts, what)
        uncut |= any(isinstance(state[c], bytes) and isinstance(record.values[c], list) for c in state)
    return uncut


def _remarks(newest: Record) -> Iterator[str]:
    try:
        uuid.UUID(newest.thread_ts)
    except ValueError:
        yield "Can be read, but not resumed: LangGraph now needs checkpoint ids that are UUIDs."
        return
    if field_of(newest, "v", int) in (1, 2):
        yield (
            "In LangGraph's checkpoint version 1 or 2, from which only the graph can tell the next node. "
            "What is due cannot be shown: a thread that is paused at a breakpoint looks finished here."
        )
    classes = json_rows.classes(newest)
    if own := sorted(".".join(path) for path in classes if not json_rows.is_built_by_default(path)):
        yield (
            f"Saved as JSON, with objects of {', '.join(own)}. Can be read, but resumed only with "
            "a serialiser that lists those classes in `allowed_json_modules`."
        )
    elif classes:
        yield (
            "Saved as JSON. Can be resumed by a Python graph with the same channels; "
            "a step that was under way starts again."
        )


def _differs(thread_ts: str, what: str) -> Conflict:
    return Conflict(f"Checkpoint {thread_ts} here differs from the one in the source in {what}.")


def _digest(parent_ts: str | None, fields: Mapping[str, Value], values: Mapping[str, Value]) -> bytes:
    return xxhash.xxh3_128_digest(pack([parent_ts, sorted(fields.items()), sorted(values.items())]))
