"""Reading the databases of LangGraph's own savers and stores, as bytes and without the user's classes."""

import json
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import psycopg
from django.utils.functional import cached_property
from langgraph.checkpoint.serde.base import CipherProtocol
from langgraph.checkpoint.serde.types import TASKS

from checkpoints.encoding.json import from_json, json_item
from checkpoints.encoding.pending import by_row
from checkpoints.transfer import json_rows
from checkpoints.transfer.comparing import Place
from checkpoints.transfer.versions import field_of, with_sends
from threadfold.errors import Invalid
from threadfold.records import Record, Write
from threadfold.values import Item, State, item_of, repack, split_unpacked, typed, unpack

DATABASE_ERRORS = (sqlite3.Error, psycopg.Error)
_AT = "WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"


class StoredItem(NamedTuple):
    """An item of a long-term store."""

    namespace: tuple[str, ...]
    key: str
    value: Any
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None = None


class Source(ABC):
    """Each query gives ids, or one checkpoint, so that memory does not grow with the database."""

    cipher: CipherProtocol | None = None  # for rows that LangGraph's `EncryptedSerializer` wrote
    _connection: Any
    _mark: str
    _writes_table: str
    _write_column: str

    def close(self) -> None:
        self._connection.close()

    def _execute(self, sql: str, *params: Any) -> Any:
        return self._connection.execute(sql.replace("?", self._mark), params)

    def _query(self, sql: str, *params: Any) -> list[Any]:
        return list(self._execute(sql, *params))

    def threads(self) -> list[tuple[str, int]]:
        """Each thread's id and its number of checkpoints, oldest thread first."""
        if not self._columns("checkpoints") and self.has_store():
            return []
        return self._query(
            "SELECT thread_id, count(*) FROM checkpoints GROUP BY 1 ORDER BY min(checkpoint_id)"
        )

    def places(self, thread_id: str) -> set[Place]:
        return set(
            self._query("SELECT checkpoint_ns, checkpoint_id FROM checkpoints WHERE thread_id = ?", thread_id)
        )

    def records(self, thread_id: str) -> Iterator[Record]:
        """A thread's checkpoints, oldest first, without their writes."""
        for checkpoint_ns, thread_ts in sorted(self.places(thread_id), key=lambda place: place[::-1]):
            yield self.record(thread_id, checkpoint_ns, thread_ts)

    def metadata(self, thread_id: str) -> Iterator[dict[str, Any]]:
        """That of each top-level checkpoint, oldest first."""
        sql = "SELECT metadata FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = ''"
        return (_parsed(row[0] or {}) for row in self._execute(f"{sql} ORDER BY checkpoint_id", thread_id))

    def places_of_writes(self, thread_id: str) -> list[Place]:
        """Oldest first, also where the checkpoint never came."""
        if not self._write_columns:  # the oldest savers kept no writes
            return []
        sql = f"SELECT DISTINCT checkpoint_ns, checkpoint_id FROM {self._writes_table} WHERE thread_id = ?"
        return sorted(self._query(sql, thread_id))

    def writes(self, *address: str) -> list[Write]:
        """A checkpoint's pending writes. An old interrupt gets the `idx` that LangGraph gives it today."""
        if not self._write_columns:
            return []
        task_path = "task_path" if "task_path" in self._write_columns else "''"  # older savers have none
        columns = f"{task_path}, task_id, idx, channel, type, {self._write_column}"
        rows = self._query(f"SELECT {columns} FROM {self._writes_table} {_AT}", *address)
        writes = (Write._make([*row[:4], item_of(row[4], _as_bytes(row[5]))]) for row in rows)
        return [write for row in by_row(sorted(writes)) for write in row]

    @cached_property
    def _write_columns(self) -> set[str]:
        return self._columns(self._writes_table)

    def has_store(self) -> bool:
        return "prefix" in self._columns("store")

    def items(self) -> Iterator[StoredItem]:
        for prefix, key in self._query("SELECT prefix, key FROM store") if self.has_store() else ():
            if item := self.item(tuple(prefix.split(".")), key):
                yield item

    def item(self, namespace: tuple[str, ...], key: str) -> StoredItem | None:
        columns = f"value, created_at, updated_at, {self._expiry_column}"
        sql = f"SELECT {columns} FROM store WHERE prefix = ? AND key = ?"
        for value, *dates in self._query(sql, ".".join(namespace), key):
            return StoredItem(namespace, key, _parsed(value), *map(_date, dates))
        return None

    @cached_property
    def _expiry_column(self) -> str:
        return "expires_at" if "expires_at" in self._columns("store") else "NULL"

    def decrypted(self, item: Item) -> Item:
        """Without a `cipher`, an encrypted item stays as it is."""
        kind, data = typed(item)
        if not self.cipher or not kind.endswith("+aes"):
            return item
        try:
            return item_of(kind.removesuffix("+aes"), self.cipher.decrypt("aes", data))
        except ValueError:
            raise Invalid("It is encrypted with another key than LANGGRAPH_AES_KEY.") from None

    @abstractmethod
    def _columns(self, table: str) -> set[str]:
        """Empty if there is no such table."""

    @abstractmethod
    def record(self, *address: str) -> Record:
        """The checkpoint with this thread, namespace and id, without its writes."""

    @abstractmethod
    def size(self) -> int: ...


_POSTGRES_BLOBS = f"""
SELECT b.channel, b.type, b.blob
FROM (SELECT * FROM checkpoints {_AT}) c, jsonb_each_text(c.checkpoint -> 'channel_versions') v, LATERAL (
    SELECT * FROM checkpoint_blobs
    WHERE (thread_id, checkpoint_ns, channel, version) = (c.thread_id, c.checkpoint_ns, v.key, v.value)
    LIMIT 1
) b WHERE b.type <> 'empty'
"""

# Until August 2024 the tables had other column names, no namespaces and no `type`. A temporary view
# hides the table of the same name, and is no write to the file. A pickle begins with the byte 80.
_OLDEST_CHECKPOINTS = """
CREATE TEMP VIEW checkpoints AS
SELECT thread_id, '' AS checkpoint_ns, thread_ts AS checkpoint_id, parent_ts AS parent_checkpoint_id,
    iif(substr(checkpoint, 1, 1) = x'80', 'pickle', 'json') AS type, checkpoint, {metadata} AS metadata
FROM main.checkpoints
"""
_OLDEST_WRITES = """
CREATE TEMP VIEW writes AS
SELECT thread_id, '' AS checkpoint_ns, thread_ts AS checkpoint_id, task_id, idx, channel, 'json' AS type,
    value
FROM main.writes
"""


class SqliteSource(Source):
    _mark, _writes_table, _write_column = "?", "writes", "value"

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise Invalid(f"There is no file {path}.")
        self._connection = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
        if "thread_ts" in (columns := self._columns("checkpoints")):
            metadata = "metadata" if "metadata" in columns else "NULL"
            self._connection.execute(_OLDEST_CHECKPOINTS.format(metadata=metadata))
        if "thread_ts" in self._columns("writes"):
            self._connection.execute(_OLDEST_WRITES)
        self._connection.execute("BEGIN")  # one snapshot, even while an agent goes on writing

    def _columns(self, table: str) -> set[str]:
        return {name for (name,) in self._query("SELECT name FROM pragma_table_info(?)", table)}

    def record(self, *address: str) -> Record:
        sql = f"SELECT parent_checkpoint_id, type, checkpoint, metadata FROM checkpoints {_AT}"
        [(parent_ts, kind, data, metadata)] = self._query(sql, *address)
        kind, data = typed(self.decrypted(item_of(str(kind), _as_bytes(data))))
        if kind == "msgpack":
            checkpoint, as_value, as_item = unpack(data), split_unpacked, repack
        elif kind == "json":
            checkpoint, as_value, as_item = json.loads(data), json_rows.value, json_rows.item
        else:
            raise Invalid(
                f"Checkpoint {address[2]} is stored whole as {kind!r}, which only its serialiser can open."
            )
        if not isinstance(checkpoint, dict) or not isinstance(checkpoint.get("channel_values"), dict):
            raise Invalid(f"Checkpoint {address[2]} has no channel_values.")
        values = {channel: as_value(value) for channel, value in checkpoint.pop("channel_values").items()}
        fields = {name: as_item(value) for name, value in checkpoint.items()}
        return with_sends(_record(address, parent_ts, fields, metadata, values))

    def size(self) -> int:
        return int(
            self._query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0]
        )


class PostgresSource(Source):
    _mark, _writes_table, _write_column = "%s", "checkpoint_writes", "blob"

    def __init__(self, url: str) -> None:
        self._connection = psycopg.connect(url, connect_timeout=10)
        self._connection.read_only = True
        self._connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        if "thread_ts" in self._columns("checkpoints"):
            self.close()
            raise Invalid(
                "The source has a thread_ts column, so it is from a PostgreSQL saver older than "
                "langgraph-checkpoint-postgres. Those pickled each checkpoint, and only they can open it."
            )

    def _columns(self, table: str) -> set[str]:
        sql = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(?)"
        return {name for (name,) in self._query(sql, table)}

    def record(self, *address: str) -> Record:
        sql = f"SELECT parent_checkpoint_id, checkpoint, metadata FROM checkpoints {_AT}"
        [(parent_ts, checkpoint, metadata)] = self._query(sql, *address)
        # Scalars are in the checkpoint itself. The rest are blobs, found by channel and version.
        values = {
            name: from_json(value) for name, value in (checkpoint.pop("channel_values", None) or {}).items()
        }
        for channel, kind, data in self._query(_POSTGRES_BLOBS, *address):
            kind, data = typed(self.decrypted(item_of(kind, data or b"")))
            if kind == "msgpack":
                values[channel] = split_unpacked(unpack(data))
            elif kind == "json":
                values[channel] = json_rows.value(json.loads(data))
            else:
                values[channel] = item_of(kind, data)
        fields = {name: json_item(value) for name, value in checkpoint.items()}
        record = _record(address, parent_ts, fields, metadata, values)
        if not parent_ts or field_of(record, "v", int) >= 4:
            return record
        parents_writes = self.writes(record.thread_id, record.checkpoint_ns, parent_ts)
        return with_sends(record, [write.item for write in parents_writes if write.channel == TASKS])

    def size(self) -> int:
        tables = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
        return sum(self._query("SELECT pg_total_relation_size(?)", table)[0][0] for table in tables)


def open_source(url: str) -> Source:
    """It is only read, and as it was at this moment."""
    return SqliteSource(path) if (path := sqlite_path(url)) else PostgresSource(url)


def sqlite_path(url: str) -> Path | None:
    """`None` for a URL of PostgreSQL."""
    if url.startswith("sqlite:///"):
        return Path(url.removeprefix("sqlite:///")).expanduser()
    if url.startswith(("postgresql://", "postgres://")):
        return None
    raise Invalid("The URL must begin with postgresql:// or sqlite:///.")


def _record(
    address: tuple[str, ...], parent_ts: str | None, fields: dict[str, Item], metadata: Any, values: State
) -> Record:
    thread_id, checkpoint_ns, thread_ts = address
    fields.pop("id", None)
    items = {key: json_item(value) for key, value in _parsed(metadata or {}).items()}
    return Record(thread_id, checkpoint_ns, thread_ts, parent_ts or None, fields, items, values)


def _parsed(column: Any) -> Any:
    """A column of JSON, which PostgreSQL's driver has parsed and SQLite's has not."""
    return json.loads(column) if isinstance(column, str | bytes) else column


def _as_bytes(column: str | bytes | None) -> bytes:
    return column.encode() if isinstance(column, str) else column or b""


def _date(column: Any) -> Any:
    """SQLite gives a date as text, in UTC."""
    date = datetime.fromisoformat(column) if isinstance(column, str) else column
    return date and date.replace(tzinfo=date.tzinfo or UTC)
