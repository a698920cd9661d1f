"""Reading the databases of LangGraph's own savers, as bytes, without their classes and without writing."""

import json
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psycopg

from checkpoints.encoding.json import from_json, json_item
from checkpoints.errors import Invalid
from threadfold.records import Record, Write
from threadfold.values import Value, item_of, repack, split_unpacked, unpack

SOURCE_ERRORS = (sqlite3.Error, psycopg.Error)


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
        """A thread's pending writes, by namespace and checkpoint, also where the checkpoint never came."""
        table = self._writes_table
        columns = [
            column[0] for column in self._connection.execute(f"SELECT * FROM {table} LIMIT 0").description
        ]
        task_path = "task_path" if "task_path" in columns else "''"  # older savers have none
        places = f"SELECT DISTINCT checkpoint_ns, checkpoint_id FROM {table} WHERE thread_id = ?"
        for checkpoint_ns, thread_ts in self._query(places, thread_id):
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
    def _checkpoint(self, *address: str) -> tuple[dict[str, bytes], dict[str, Any], dict[str, Value]]:
        """A checkpoint's fields, metadata and values."""

    @abstractmethod
    def size(self) -> int: ...


_ONE = "FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"


_POSTGRES_BLOBS = f"""
SELECT b.channel, b.type, b.blob
FROM (SELECT * {_ONE}) c, jsonb_each_text(c.checkpoint -> 'channel_versions') v, LATERAL (
    SELECT * FROM checkpoint_blobs
    WHERE (thread_id, checkpoint_ns, channel, version) = (c.thread_id, c.checkpoint_ns, v.key, v.value)
    LIMIT 1
) b WHERE b.type <> 'empty'
"""


class _Sqlite(Source):
    _mark, _writes_table, _write_column = "?", "writes", "value"

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise Invalid(f"There is no file {path}.")
        self._connection = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
        self._connection.execute("BEGIN")  # one snapshot, even while an agent goes on writing

    def _checkpoint(self, *address: str) -> tuple[dict[str, bytes], dict[str, Any], dict[str, Value]]:
        [(kind, data, metadata)] = self._query(f"SELECT type, checkpoint, metadata {_ONE}", *address)
        if kind != "msgpack":
            raise Invalid(
                f"Checkpoint {address[2]} is stored whole as {kind!r}, which only its serialiser can open."
            )
        checkpoint = unpack(data)
        values = {
            channel: split_unpacked(value) for channel, value in checkpoint.pop("channel_values").items()
        }
        return (
            {name: repack(value) for name, value in checkpoint.items()},
            json.loads(metadata or "{}"),
            values,
        )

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

    def _checkpoint(self, *address: str) -> tuple[dict[str, bytes], dict[str, Any], dict[str, Value]]:
        [(checkpoint, metadata)] = self._query(f"SELECT checkpoint, metadata {_ONE}", *address)
        # Scalars are in the checkpoint itself. The rest are blobs, found by channel and version.
        values = {
            name: from_json(value) for name, value in (checkpoint.pop("channel_values", None) or {}).items()
        }
        blobs = self._query(_POSTGRES_BLOBS, *address)
        for channel, kind, data in blobs:
            values[channel] = (
                split_unpacked(unpack(data)) if kind == "msgpack" else item_of(kind, data or b"")
            )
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
