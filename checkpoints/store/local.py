"""The store, reached through the database: one owner's workflows, as a saver sees them."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import Q, QuerySet

from checkpoints.encoding.json import same
from checkpoints.errors import UnknownParent
from checkpoints.models import CheckpointHeader, lineage_of
from checkpoints.store import rewrite
from checkpoints.store.blobs import Base
from checkpoints.store.pending import write_pending
from checkpoints.store.reader import Reader
from checkpoints.store.writer import Content, find_workflow, write
from threadfold.edits import Edit, apply
from threadfold.records import Address, Found, History, Record, Search, Write
from threadfold.values import NONE, State, digest_of
from workflows import limits
from workflows.db.connections import borrowing
from workflows.models import Workflow

_SCAN = 500
_BYTES_PER_SEARCH = 16 * 2**20


class LocalStore:
    def __init__(self, owner_id: Any) -> None:
        self.owner_id = owner_id

    @borrowing
    def get(self, address: Address) -> Record | None:
        header = self._header(address)
        if header is None:
            return None
        reader = Reader(header.workflow)
        return _record(header, reader.values(header), reader.writes([header])[header.pk])

    @borrowing
    def search(self, search: Search) -> Found:
        headers: list[CheckpointHeader] = []
        cursor, size = None, 0
        for header in self._matching(search):
            headers.append(header)
            size += header.full_size
            if len(headers) >= search.limit or size > _BYTES_PER_SEARCH:
                cursor = (header.thread_ts, header.pk)
                break
        records = {}
        for workflow in {header.workflow for header in headers}:
            reader = Reader(workflow)
            own = [header for header in headers if header.workflow_id == workflow.pk]
            writes = reader.writes(own)
            for step in reader.walk(own):
                records[step.header.pk] = _record(step.header, step.state, writes[step.header.pk])
        return Found([records[header.pk] for header in headers], cursor)

    @borrowing
    def history(self, address: Address, channels: Sequence[str]) -> History:
        limits.check_name("channel", "".join(channels), None)
        header = self._header(address)
        return Reader(header.workflow).history(header, channels) if header else History({}, [])

    @borrowing
    def put(self, record: Record) -> None:
        write(self.owner_id, record)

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

    @borrowing
    def put_writes(self, address: Address, writes: Sequence[Write]) -> None:
        if writes:
            write_pending(self.owner_id, address, writes)

    @borrowing
    def delete_thread(self, thread_id: str) -> None:
        for workflow in self._workflows([thread_id]):
            workflow.delete()

    @borrowing
    def copy_thread(self, source: str, target: str) -> None:
        for workflow in self._workflows([source]):
            rewrite.copy(workflow, target)

    @borrowing
    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        doomed: dict[int, set[int]] = {}
        wanted = set(run_ids)
        for header in self._matching(Search(None, None, None, None, {}, 0)) if wanted else ():
            if isinstance(run_id := header.metadata_value("run_id"), str) and run_id in wanted:
                doomed.setdefault(header.workflow_id, set()).add(header.pk)
        rewrite.remove(doomed, lambda header, _: header.pk in doomed[header.workflow_id])

    @borrowing
    def prune(self, thread_ids: Sequence[str]) -> None:
        workflow_ids = self._workflows(thread_ids).values_list("pk", flat=True)
        rewrite.remove(workflow_ids, lambda _, is_newest: not is_newest)

    def _workflows(self, thread_ids: Sequence[str]) -> QuerySet[Workflow]:
        limits.check_name("thread_id", "".join(thread_ids), None)
        return Workflow.objects.filter(owner=self.owner_id, thread_id__in=thread_ids)

    def _headers(self, thread_id: str | None, checkpoint_ns: str | None, thread_ts: str | None) -> Any:
        limits.check_name("An id", f"{thread_id}{checkpoint_ns}{thread_ts}", None)
        match: dict[str, Any] = {"workflow__owner": self.owner_id}
        if thread_id is not None:
            # One workflow's id, so that the newest checkpoint is the first entry of an index.
            match = {"workflow": self._workflows([thread_id]).values("pk")[:1]}
        if checkpoint_ns is not None:
            match["lineage"] = lineage_of(checkpoint_ns)
        if thread_ts is not None:
            match["thread_ts"] = thread_ts
        return CheckpointHeader.objects.filter(**match).select_related("workflow")

    def _header(self, address: Address) -> CheckpointHeader | None:
        thread_id, checkpoint_ns, thread_ts = address
        limits.check_name("An id", f"{thread_id}{checkpoint_ns}{thread_ts}", None)
        workflow_id = find_workflow(self.owner_id, thread_id)
        if workflow_id is None:
            return None
        workflow = Workflow.from_db(
            None, ("id", "owner_id", "thread_id"), (workflow_id, self.owner_id, thread_id)
        )
        return Reader(workflow).find(thread_ts, checkpoint_ns)

    def _matching(self, search: Search) -> Iterator[CheckpointHeader]:
        """Metadata is compared here, not in SQL, so that a key is just a key, whatever it holds."""
        headers = self._headers(search.thread_id, search.checkpoint_ns, search.thread_ts).order_by(
            "-thread_ts", "-pk"
        )
        cursor = search.cursor
        limits.check_name("An id", f"{search.before}{cursor and cursor[0]}", None)
        if search.before is not None:
            headers = headers.filter(thread_ts__lt=search.before)
        scan = search.limit if search.limit > 0 and not search.metadata else _SCAN
        while True:
            after = Q(thread_ts__lt=cursor[0]) | Q(thread_ts=cursor[0], pk__lt=cursor[1]) if cursor else Q()
            batch = list(headers.filter(after)[:scan])
            for header in batch:
                if all(
                    same(header.contents.metadata.get(key, NONE), item)
                    for key, item in search.metadata.items()
                ):
                    yield header
            if len(batch) < scan:
                return
            cursor = (batch[-1].thread_ts, batch[-1].pk)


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
