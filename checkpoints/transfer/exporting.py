"""Copying one workflow to a database of LangGraph's, and checking the copy."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from checkpoints.encoding.json import json_item
from checkpoints.store.reader import Reader
from checkpoints.transfer.comparing import check_related, difference, place_of, writes_to_copy
from checkpoints.transfer.targets import Target
from checkpoints.transfer.versions import with_text_versions
from threadfold.errors import Conflict
from threadfold.records import Record
from threadfold.values import Value, hash64, map_items, pack
from workflows.consistency import consistent_read
from workflows.db.batches import batches
from workflows.models import Workflow

_EXPORT_AGAIN = "To replace the copy, delete the thread there and export it again."
_WRITES_AT_ONCE = 20  # checkpoints


class Exported(NamedTuple):
    checkpoints: int
    added: int  # of those
    has_more_there: bool  # checkpoints that were deleted here, or written there
    secrets: set[str]  # the keys of metadata from which a secret was left out


def export_thread(target: Target, workflow: Workflow, metadata: dict[str, Any]) -> Exported:
    """Copy what the target lacks, in one transaction. `metadata` has defaults for each checkpoint's own."""
    defaults = {key: json_item(value) for key, value in {"step": 0, **metadata}.items()}

    def copy() -> Exported:
        target.begin()
        reader, there = Reader(workflow), target.places(workflow.thread_id)
        here = set(reader.headers.values_list("checkpoint_ns", "thread_ts"))
        check_related(here, there)
        added, secrets = 0, set[str]()
        decrypt = cache(target.decrypted)
        for stored, own_secrets in _records(reader):
            # The suffixes come from the stored bytes, so that they tell nothing of an encrypted value.
            record = as_stored = with_text_versions(stored, _suffix)
            if target.cipher:
                record = replace(record, values={c: map_items(v, decrypt) for c, v in record.values.items()})
            if place_of(record) not in there:
                record.metadata = defaults | record.metadata
                target.put(record, encrypt=record.values != as_stored.values)
                added, secrets = added + 1, secrets | own_secrets
            _put_writes_and_compare(target, record)
        return Exported(len(here), added, not here.issuperset(there), secrets)

    exported = consistent_read(workflow, copy, keep_packed=True)
    target.commit()
    return exported


def _records(reader: Reader) -> Iterator[tuple[Record, set[str]]]:
    """Every checkpoint, parents first, with the keys of its metadata that held a secret."""
    for steps in batches(reader.walk(reader.headers), _WRITES_AT_ONCE):
        writes = reader.writes([step.header for step in steps])
        for header, _, state, *_ in steps:
            place = (reader.workflow.thread_id, header.checkpoint_ns, header.thread_ts, header.parent_ts)
            metadata = header.metadata
            secrets = {key for key, item in header.contents.metadata.items() if metadata.get(key) != item}
            yield Record(*place, header.contents.fields, metadata, state, list(writes[header.pk])), secrets


def _suffix(value: Value) -> str:
    return f"1{hash64(pack(value)):019}"


def _put_writes_and_compare(target: Target, record: Record) -> None:
    address = (record.thread_id, *place_of(record))
    if writes := writes_to_copy(record.thread_ts, record.writes, target.writes(*address)):
        target.put_writes(record, writes)
        if not set(writes) <= set(target.writes(*address)):
            raise Conflict(f"Checkpoint {record.thread_ts} differs from its copy in its pending writes.")
    if what := difference(record, target.record(*address)):
        raise Conflict(f"Checkpoint {record.thread_ts} differs from its copy in {what}. {_EXPORT_AGAIN}")
