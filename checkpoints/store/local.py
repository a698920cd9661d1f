"""The store, reached through the database: one owner's workflows, as a saver sees them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from django.db.models import QuerySet

from checkpoints.models import CheckpointHeader
from checkpoints.store import listing, removal, rewrite
from checkpoints.store.blobs import Base, cache_key
from checkpoints.store.pending import write_pending
from checkpoints.store.reader import Reader
from checkpoints.store.threads import FoundHeader, find_header, find_thread
from checkpoints.store.writer import Content, write
from threadfold.cache import cache
from threadfold.edits import Edit, apply
from threadfold.errors import NotFound, UnknownParent
from threadfold.records import Address, Found, History, Record, Search, Write
from threadfold.values import State, digest_of
from workflows import limits
from workflows.consistency import consistent_read
from workflows.db.connections import with_db_connection
from workflows.models import Workflow

T = TypeVar("T")
_BYTES_PER_SEARCH = 16 * 2**20


class LocalStore:
    def __init__(self, owner_id: Any) -> None:
        self.owner_id = owner_id

    @with_db_connection
    def get(self, address: Address) -> Record | None:
        def read(reader: Reader, header: CheckpointHeader) -> Record:
            return _record(header, reader.values(header), reader.writes([header])[header.pk])

        found = self._find(address)
        return found and (_cached_record(found) or _read_at(address, found.header, read))

    @with_db_connection
    def history(self, address: Address, channels: Sequence[str]) -> History:
        limits.check_name("channel", "".join(channels), None)
        found = self._find(address)
        history = found and _read_at(address, found.header, lambda reader, at: reader.history(at, channels))
        return history or History({}, [])

    def _find(self, address: Address) -> FoundHeader | None:
        limits.check_name("An id", "".join(map(str, address)), None)
        return find_header(self.owner_id, address)

    @with_db_connection
    def search(self, search: Search) -> Found:
        headers: list[CheckpointHeader] = []
        cursor, size = None, 0
        if search.thread_id is not None:
            find_thread(self.owner_id, search.thread_id)  # it unpacks the thread
        for header in listing.matching(self.owner_id, search):
            headers.append(header)
            size += header.full_size
            if len(headers) >= search.limit or size > _BYTES_PER_SEARCH:
                cursor = (header.thread_ts, header.pk)
                break
        ids: dict[Workflow, list[int]] = defaultdict(list)
        for header in headers:
            ids[header.workflow].append(header.pk)
        records: dict[int, Record] = {}
        for workflow, own in ids.items():
            with suppress(NotFound):
                records.update(consistent_read(workflow, partial(_records, workflow, own), keep_packed=True))
        return Found([records[header.pk] for header in headers if header.pk in records], cursor)

    @with_db_connection
    def put(self, record: Record) -> None:
        write(self.owner_id, record)

    @with_db_connection
    def put_edits(self, record: Record, edits: dict[str, Edit | None], digest: bytes) -> None:
        """`put`, for a client that sends what changed. `digest` proves that we had the same parent."""

        def resolve(base: Base) -> Content:
            before = base.state
            try:
                values = {
                    c: before[c] if edit is None else apply(before.get(c), edit) for c, edit in edits.items()
                }
            except (KeyError, ValueError):
                values = None
            if values is None or digest_of(values) != digest:
                raise UnknownParent("These changes were made against a parent that is not stored here.")
            return Content(values, list(values))

        write(self.owner_id, record, resolve=resolve)

    @with_db_connection
    def put_writes(self, address: Address, writes: Sequence[Write]) -> None:
        if writes:
            write_pending(self.owner_id, address, writes)

    @with_db_connection
    def delete_thread(self, thread_id: str) -> None:
        for workflow in self._workflows([thread_id]):
            workflow.delete()

    @with_db_connection
    def copy_thread(self, source: str, target: str) -> None:
        for workflow in self._workflows([source]):
            rewrite.copy(workflow, target)

    @with_db_connection
    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        doomed = listing.of_runs(self.owner_id, set(run_ids)) if run_ids else {}
        removal.remove(doomed, lambda header, _: header.pk in doomed[header.workflow_id])

    @with_db_connection
    def prune(self, thread_ids: Sequence[str]) -> None:
        workflow_ids = self._workflows(thread_ids).values_list("pk", flat=True)
        removal.remove(workflow_ids, lambda _, is_newest: not is_newest)

    def _workflows(self, thread_ids: Sequence[str]) -> QuerySet[Workflow]:
        limits.check_name("thread_id", "".join(thread_ids), None)
        return Workflow.objects.filter(owner=self.owner_id, thread_id__in=thread_ids)


def _cached_record(found: FoundHeader) -> Record | None:
    """A run begins by reading the checkpoint with which the last one ended, often in the same process."""
    header = found.header
    if found.may_have_writes or header.has_legacy:  # the flags may ask for the legacy row
        return None
    cached: Base | None = cache.get(cache_key(header.workflow, header.pk, header.thread_ts))
    if cached and cached.header and cached.header.body == header.body:
        return _record(header, cached.state, {})
    return None


def _read_at(
    address: Address, first: CheckpointHeader, read: Callable[[Reader, CheckpointHeader], T]
) -> T | None:
    """`first` was found at the address. It is looked up again if a removal comes between."""
    workflow, generation = first.workflow, first.workflow.generation

    def attempt() -> T | None:
        reader = Reader(workflow)
        unchanged = workflow.generation == generation
        header = first if unchanged else reader.find(address.thread_ts, address.checkpoint_ns)
        return read(reader, header) if header else None

    with suppress(NotFound):
        return consistent_read(workflow, attempt)
    return None


def _records(workflow: Workflow, header_ids: list[int]) -> dict[int, Record]:
    reader = Reader(workflow)
    headers = list(reader.headers.filter(pk__in=header_ids))
    writes = reader.writes(headers)
    return {
        step.header.pk: _record(step.header, step.state, writes[step.header.pk])
        for step in reader.walk(headers)
    }


def _record(header: CheckpointHeader, values: State, writes: dict[Write, int]) -> Record:
    return Record(
        header.workflow.thread_id,
        header.checkpoint_ns,
        header.thread_ts,
        header.parent_ts,
        header.contents.fields,
        header.contents.metadata,
        values,
        list(writes),
    )
