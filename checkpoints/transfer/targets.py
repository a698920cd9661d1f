"""Writing to the databases of LangGraph's own savers and stores.

LangGraph's packages create the tables. The rows are written here, because their savers take objects, and
those would need the user's classes.
"""

import json
import sqlite3
from abc import abstractmethod
from datetime import UTC
from pathlib import Path
from typing import Any

import psycopg

from checkpoints.encoding.json import json_item, plain_fields, plain_item
from checkpoints.transfer.joining import joined
from checkpoints.transfer.sources import PostgresSource, Source, SqliteSource, StoredItem, sqlite_path
from checkpoints.transfer.versions import field_of
from threadfold.errors import Invalid
from threadfold.records import Record, Write
from threadfold.values import Item, Value, is_snapshot, typed
from workflows.limits import storable


class Target(Source):
    """What it writes is kept only by `commit`."""

    def begin(self) -> None:
        """Start a transaction, and drop whatever has not been committed."""
        self._connection.rollback()

    def commit(self) -> None:
        self._connection.commit()

    @abstractmethod
    def put(self, record: Record, *, encrypt: bool) -> None:
        """Add a checkpoint, without its writes."""

    def put_writes(self, record: Record, writes: list[Write]) -> None:
        for write in writes:
            key = {**_key_of(record), "task_id": write.task_id, "idx": write.idx}
            kind, data = typed(write.item)
            columns = {"task_path": write.task_path, "channel": write.channel, "type": kind}
            self._upsert(self._writes_table, key, {**columns, self._write_column: data})

    @abstractmethod
    def create_store(self) -> None:
        """Create the tables of LangGraph's store, if they are missing."""

    @abstractmethod
    def put_item(self, item: StoredItem) -> None: ...

    def _put_row(self, record: Record, columns: dict[str, Any]) -> None:
        self._upsert("checkpoints", _key_of(record), {"parent_checkpoint_id": record.parent_ts, **columns})

    def _upsert(self, table: str, key: dict[str, Any], columns: dict[str, Any]) -> None:
        row = key | columns
        self._execute(
            f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' for _ in row)}) "
            f"ON CONFLICT ({', '.join(key)}) "
            f"DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in columns)}",
            *row.values(),
        )

    def _typed(self, item: Item, *, encrypt: bool) -> tuple[str, bytes]:
        kind, data = typed(item)
        if encrypt and self.cipher:
            name, data = self.cipher.encrypt(data)
            kind = f"{kind}+{name}"
        return kind, data


class _SqliteTarget(Target, SqliteSource):
    def __init__(self, path: Path) -> None:
        from langgraph.checkpoint.sqlite import SqliteSaver

        if not path.exists():
            path.touch(mode=0o600)
        self._connection = sqlite3.connect(path, isolation_level=None)
        SqliteSaver(self._connection).setup()

    def begin(self) -> None:
        super().begin()
        self._execute("BEGIN IMMEDIATE")

    def put(self, record: Record, *, encrypt: bool) -> None:
        whole = joined({**record.fields, "id": json_item(record.thread_ts), "channel_values": record.values})
        kind, data = self._typed(whole, encrypt=encrypt)
        metadata = json.dumps(plain_fields(record.metadata)).encode()
        self._put_row(record, {"type": kind, "checkpoint": data, "metadata": metadata})

    def create_store(self) -> None:
        from langgraph.store.sqlite import SqliteStore

        self._connection.rollback()
        SqliteStore(self._connection).setup()

    def put_item(self, item: StoredItem) -> None:
        created, updated = (
            f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}" for at in (item.created_at, item.updated_at)
        )
        columns = {"value": json.dumps(item.value), "created_at": created, "updated_at": updated}
        self._upsert("store", {"prefix": ".".join(item.namespace), "key": item.key}, columns)


class _PostgresTarget(Target, PostgresSource):
    def __init__(self, url: str) -> None:
        from langgraph.checkpoint.postgres import PostgresSaver

        self._url = url
        self._connection = psycopg.connect(url, connect_timeout=10)
        with PostgresSaver.from_conn_string(url) as saver:
            saver.setup()
        self._written_blobs: set[tuple[str, ...]] = set()

    def begin(self) -> None:
        super().begin()
        self._written_blobs.clear()

    def put(self, record: Record, *, encrypt: bool) -> None:
        """As with `PostgresSaver`, a scalar goes into the checkpoint, and so does `true` for a snapshot."""
        inline, versions = {}, field_of(record, "channel_versions", dict)
        for channel, value in record.values.items():
            if not encrypt and isinstance(value, bytes) and _fits_jsonb(value):
                inline[channel] = plain_item(value)
                continue
            if is_snapshot(value):
                inline[channel] = True
            self._put_blob(record, channel, versions[channel], value, encrypt=encrypt)
        checkpoint = {**plain_fields(record.fields), "id": record.thread_ts, "channel_values": inline}
        self._put_row(
            record, {"checkpoint": _jsonb(checkpoint), "metadata": _jsonb(plain_fields(record.metadata))}
        )

    def _put_blob(self, record: Record, channel: str, version: str, value: Value, *, encrypt: bool) -> None:
        key = {"thread_id": record.thread_id, "checkpoint_ns": record.checkpoint_ns}
        key |= {"channel": channel, "version": version}
        if tuple(key.values()) not in self._written_blobs:
            self._written_blobs.add(tuple(key.values()))
            kind, data = self._typed(joined(value), encrypt=encrypt)
            self._upsert("checkpoint_blobs", key, {"type": kind, "blob": data})

    def create_store(self) -> None:
        from langgraph.store.postgres import PostgresStore

        self._connection.rollback()  # it builds an index, which waits for every open transaction
        with PostgresStore.from_conn_string(self._url) as store:
            store.setup()

    def put_item(self, item: StoredItem) -> None:
        if _storable(item.value) != item.value:
            raise Invalid("Its value holds a NUL, which PostgresStore cannot store.")
        columns = {"value": _jsonb(item.value), "created_at": item.created_at, "updated_at": item.updated_at}
        self._upsert("store", {"prefix": ".".join(item.namespace), "key": item.key}, columns)


def open_target(url: str) -> Target:
    try:
        return _SqliteTarget(path) if (path := sqlite_path(url)) else _PostgresTarget(url)
    except ImportError:
        raise Invalid(
            "LangGraph's own savers are needed to create the tables. Install the extra `export`, or run: "
            "pip install langgraph-checkpoint-postgres langgraph-checkpoint-sqlite"
        ) from None


def _key_of(record: Record) -> dict[str, Any]:
    return {
        "thread_id": record.thread_id,
        "checkpoint_ns": record.checkpoint_ns,
        "checkpoint_id": record.thread_ts,
    }


def _fits_jsonb(item: Item) -> bool:
    """Whether it is a scalar that comes back unchanged. The float `1e20` would come back as an integer."""
    data = plain_item(item)
    return isinstance(data, str | int | None) and json_item(_storable(data)) == item


def _jsonb(data: Any) -> str:
    return json.dumps(_storable(data))


def _storable(data: Any) -> Any:
    if isinstance(data, dict):
        return {storable(key): _storable(each) for key, each in data.items()}
    if isinstance(data, list):
        return list(map(_storable, data))
    return storable(data) if isinstance(data, str) else data
