"""Reading the databases of LangGraph's own savers, as bytes, without their classes and without writing."""

import json
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psycopg

from checkpoints.encoding.json import from_json, json_item
from checkpoints.transfer import json_rows
from threadfold.errors import Invalid
from threadfold.records import Record, Write
from threadfold.values import Value, item_of, repack, split_unpacked, unpack

SOURCE_ERRORS = (sqlite3.Error, psycopg.Error)
_ONE = "FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"


class Source(ABC):
    """Each query gives ids, or one checkpoint, so that memory does not grow with the database."""

    _connection: Any
    _mark: str
    _writes_table: str
    _write_column: str

    def close(self) -> None:
        self._connection.close()

    def _query(self, sql: str, *params: Any) -> list[Any]:
        return list(self._connection.execute(sql.replace("?", self._mark), params))

    def store_items(self) -> int:
        """How many items a LangGraph store keeps in the same database."""
        return self._query("SELECT count(*) FROM store")[0][0] if "prefix" in self._columns("store") else 0

    def threads(self) -> list[tuple[str, int]]:
        """Each thread's id and its number of checkpoints, oldest thread first."""
        return self._query(
            "SELECT thread_id, count(*) FROM checkpoints GROUP BY 1 ORDER BY min(checkpoint_id)"
        )

    def records(self, thread_id: str) -> Iterator[Record]:
        """A thread's checkpoints, oldest first, without their writes."""
        sql = "SELECT checkpoint_id, checkpoint_ns, parent_checkpoint_id FROM checkpoints WHERE thread_id = ?"
        for thread_ts, checkpoint_ns, parent_ts in sorted(self._query(sql, thread_id)):
            fields, metadata, values = self._checkpoint(thread_id, checkpoint_ns, thread_ts)
            fields.pop("id", None)
            items = {key: json_item(value) for key, value in metadata.items()}
            yield Record(thread_id, checkpoint_ns, thread_ts, parent_ts or None, fields, items, values)

    def writes(self, thread_id: str) -> Iterator[tuple[str, str, list[Write]]]:
        """A thread's pending writes, by namespace and checkpoint, also where the checkpoint never came.

        The oldest come first, because the last interrupt or error to arrive decides a workflow's status.
        """
        table = self._writes_table
        columns = self._columns(table)
        if not columns:  # the oldest savers kept no writes
            return
        task_path = "task_path" if "task_path" in columns else "''"  # older savers have none
        places = f"SELECT DISTINCT checkpoint_ns, checkpoint_id FROM {table} WHERE thread_id = ?"
        for checkpoint_ns, thread_ts in sorted(self._query(places, thread_id)):
            rows = self._query(
                f"SELECT {task_path}, task_id, idx, channel, type, {self._write_column} FROM {table} "
                "WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?",
                *(thread_id, checkpoint_ns, thread_ts),
            )
            yield (
                checkpoint_ns,
                thread_ts,
                [Write._make([*row[:4], item_of(row[4], row[5] or b"")]) for row in rows],
            )

    @abstractmethod
    def _columns(self, table: str) -> set[str]:
        """Empty if there is no such table."""

    @abstractmethod
    def _checkpoint(self, *address: str) -> tuple[dict[str, bytes], dict[str, Any], dict[str, Value]]:
        """A checkpoint's fields, metadata and values."""

    @abstractmethod
    def size(self) -> int: ...


_POSTGRES_BLOBS = f"""
SELECT b.channel, b.type, b.blob
FROM (SELECT * {_ONE}) c, jsonb_each_text(c.checkpoint -> 'channel_versions') v, LATERAL (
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


class _Sqlite(Source):
    _mark, _writes_table, _write_column = "?", "writes", "CAST(value AS BLOB)"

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

    def _checkpoint(self, *address: str) -> tuple[dict[str, bytes], dict[str, Any], dict[str, Value]]:
        [(kind, data, metadata)] = self._query(f"SELECT type, checkpoint, metadata {_ONE}", *address)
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
        return fields, json.loads(metadata or "{}"), values

    def size(self) -> int:
        return int(
            self._query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0]
        )


class _Postgres(Source):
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

    def _checkpoint(self, *address: str) -> tuple[dict[str, bytes], dict[str, Any], dict[str, Value]]:
        [(checkpoint, metadata)] = self._query(f"SELECT checkpoint, metadata {_ONE}", *address)
        # Scalars are in the checkpoint itself. The rest are blobs, found by channel and version.
        values = {
            name: from_json(value) for name, value in (checkpoint.pop("channel_values", None) or {}).items()
        }
        blobs = self._query(_POSTGRES_BLOBS, *address)
        for channel, kind, data in blobs:
            if kind == "msgpack":
                values[channel] = split_unpacked(unpack(data))
            elif kind == "json":
                values[channel] = json_rows.value(json.loads(data))
            else:
                values[channel] = item_of(kind, data or b"")
        return {name: json_item(value) for name, value in checkpoint.items()}, metadata, values

    def size(self) -> int:
        tables = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
        return sum(self._query("SELECT pg_total_relation_size(?)", table)[0][0] for table in tables)


def open_source(url: str) -> Source:
    if url.startswith("sqlite:///"):
        return _Sqlite(Path(url.removeprefix("sqlite:///")).expanduser())
    if url.startswith(("postgresql://", "postgres://")):
        return _Postgres(url)
    raise Invalid("The URL must begin with postgresql:// or sqlite:///.")
