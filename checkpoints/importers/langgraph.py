"""Copying one thread from another saver's database, and checking the copy."""

from collections.abc import Callable
from typing import Any

from checkpoints.errors import Conflict
from checkpoints.importers.sources import Source
from checkpoints.store.pending import write_pending
from checkpoints.store.reader import Reader
from checkpoints.store.writer import write
from threadfold.records import Address
from threadfold.values import State, digest_of
from workflows.db.batches import batches
from workflows.db.connections import writing
from workflows.models import Workflow

_PER_TRANSACTION = 20


def import_thread(source: Source, thread_id: str, owner_id: Any, advance: Callable[[], object]) -> int:
    """Copy what is not here yet, and give the number of new checkpoints."""
    workflow = Workflow.objects.filter(owner=owner_id, thread_id=thread_id).first()
    present = set(workflow.headers.values_list("checkpoint_ns", "thread_ts")) if workflow else set()
    records = source.records(thread_id)
    first = next(records)  # read before anything is stored, so that an unreadable thread leaves nothing
    if present and (first.checkpoint_ns, first.thread_ts) not in present:
        raise Conflict("A different conversation already has this thread_id.")

    # Writes go first: a `DeltaChannel`'s messages are in the writes of a checkpoint's parent.
    expected_writes = {}
    for writes_batch in batches(source.writes(thread_id), _PER_TRANSACTION):
        with writing():
            for checkpoint_ns, thread_ts, writes in writes_batch:
                write_pending(owner_id, Address(thread_id, checkpoint_ns, thread_ts), writes)
                expected_writes[checkpoint_ns, thread_ts] = {hash(each) for each in writes}

    expected = {}
    for batch in batches(source.records(thread_id), _PER_TRANSACTION):
        with writing():
            for record in batch:
                place = (record.checkpoint_ns, record.thread_ts)
                expected[place] = (record.parent_ts, _digest(record.values), _digest({**record.fields}))
                if place not in present:
                    write(owner_id, record)
                advance()

    reader = Reader(Workflow.objects.get(owner=owner_id, thread_id=thread_id), None)
    unchecked = dict(expected)
    for header, _, state, *_ in reader.walk(reader.headers):
        place = (header.checkpoint_ns, header.thread_ts)
        copied = (header.parent_ts, _digest(state), _digest({**header.contents.fields}))
        copied_writes = {hash(each) for each in reader.writes([header])[header.pk]}
        if unchecked.get(place) == copied and expected_writes.get(place, set()) <= copied_writes:
            del unchecked[place]
    for _, thread_ts in unchecked:
        raise Conflict(f"Checkpoint {thread_ts} here differs from the one in the source.")
    return len(expected.keys() - present)


def _digest(state: State) -> bytes:
    return digest_of(dict(sorted(state.items())))
