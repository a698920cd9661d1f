"""The tables whose rows go into an archive, and moving rows out of them and back in."""

from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.db.models import QuerySet

from checkpoints.encoding import codec
from checkpoints.models import LegacyCheckpoint
from checkpoints.packing.columns import CONTENT_COLUMNS, Columns
from workflows.db import connections, statements

# Each model, with its way to the workflow. Those that hold the same messages are next to each other.
_MODELS = {
    "checkpoints.CheckpointChunk": "workflow",
    "checkpoints.CheckpointBlob": "workflow",
    "checkpoints.CheckpointWrite": "workflow",
    "checkpoints.LegacyCheckpoint": "workflow",
    "checkpoints.CheckpointHeader": "workflow",
    "chat.MessageNode": "strand__workflow",
    "chat.MessageRevision": "strand__workflow",
    "chat.Tip": "strand__workflow",
    "chat.Strand": "workflow",  # after the rows that are found through it
}
_ROWS_PER_FETCH = 200


def models() -> dict[Any, str]:
    return {
        apps.get_model(name): way for name, way in _MODELS.items() if apps.is_installed(name.split(".")[0])
    }


def rows_of(workflow_id: int) -> list[QuerySet]:
    return [model.objects.filter(**{way: workflow_id}) for model, way in models().items()]


def read(rows: QuerySet) -> Iterator[dict[str, Any]]:
    """The rows as the database gives them, a few at a time. Call it inside a transaction."""
    names = [field.column for field in rows.model._meta.concrete_fields]
    count = 1 if rows.model is LegacyCheckpoint else _ROWS_PER_FETCH  # each of those is a whole state
    with connections.current().chunked_cursor() as cursor:
        cursor.execute(*rows.order_by("pk").values_list(*names).query.sql_with_params())
        while batch := cursor.fetchmany(count):
            yield from (dict(zip(names, row, strict=True)) for row in batch)


def insert(table: str, columns: Columns) -> None:
    """Insert an archive's rows. A column that was added to the table since gets the database's default."""
    stored = (
        map(codec.to_row, values) if name in CONTENT_COLUMNS else values for name, values in columns.items()
    )
    rows = zip(*stored, strict=True)
    connection = connections.current()
    target = f"{table} ({', '.join(map(connection.ops.quote_name, columns))})"
    with connection.cursor() as cursor, connection.wrap_database_errors:
        if connection.vendor != "postgresql":
            cursor.executemany(f"INSERT INTO {target} VALUES ({statements.marks(list(columns))})", list(rows))
            return
        with cursor.copy(f"COPY {target} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
