"""The store, reached over HTTP. Every call is safe to repeat, and a `put` sends only what changed."""

from collections.abc import Sequence
from typing import Any

from threadfold.cache import cache
from threadfold.edits import diff
from threadfold.errors import UnknownParent
from threadfold.http import Connection
from threadfold.records import Address, Found, History, Record, Search, Write
from threadfold.upload import upload
from threadfold.values import State, digest_of, size_of


class RemoteStore:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._call = connection, connection.call
        self._scope = object()  # of what it keeps in the cache

    def get(self, address: Address) -> Record | None:
        found = self._call("get", address=address)
        if found is None:
            return None
        record = _record(found)
        self._remember(record)
        return record

    def search(self, search: Search) -> Found:
        found = self._call("search", search=search)
        return Found([_record(each) for each in found["records"]], found["cursor"])

    def history(self, address: Address, channels: Sequence[str]) -> History:
        found = self._call("history", address=address, channels=channels)
        return History(found["seeds"], [Write(*write) for write in found["writes"]])

    def put(self, record: Record) -> None:
        parent = self._parent_values(record)
        try:
            self._put(record, parent)
        except UnknownParent:  # it was deleted or replaced since we saw it
            self._put(record, {})
        self._remember(record)

    def _put(self, record: Record, parent: State) -> None:
        upload(
            self._connection,
            record.thread_id,
            "put_edits",
            record={**vars(record), "values": {}},
            edits={channel: diff(parent.get(channel), value) for channel, value in record.values.items()},
            digest=digest_of(record.values),
        )

    def _parent_values(self, record: Record) -> State:
        if record.parent_ts is None:
            return {}
        address = Address(record.thread_id, record.checkpoint_ns, record.parent_ts)
        if (values := cache.take((self._scope, address))) is not None:
            return values
        found = self._call("get", address=address)
        return found["values"] if found else {}

    def _remember(self, record: Record) -> None:
        address = Address(record.thread_id, record.checkpoint_ns, record.thread_ts)
        cache.keep((self._scope, address), record.values, size_of(record.values, 48))

    def put_writes(self, address: Address, writes: Sequence[Write]) -> None:
        upload(self._connection, address.thread_id, "put_writes", address=address, writes=writes)

    def delete_thread(self, thread_id: str) -> None:
        self._call("delete_thread", thread_id=thread_id)

    def copy_thread(self, source: str, target: str) -> None:
        self._call("copy_thread", source=source, target=target)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        self._call("delete_for_runs", run_ids=run_ids)

    def prune(self, thread_ids: Sequence[str]) -> None:
        self._call("prune", thread_ids=thread_ids)


def _record(data: dict[str, Any]) -> Record:
    return Record(**{**data, "writes": [Write(*write) for write in data["writes"]]})
