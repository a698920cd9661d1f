"""Raw SQL, for what runs at every step of a graph. There, the ORM's own work costs more than the query.

Rows go in and come out by column name.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import psycopg
from django.db.models import Model
from django.db.models.base import ModelState

from workflows.db.batches import batches
from workflows.db.connections import current

M = TypeVar("M", bound=Model)
Row = Mapping[str, Any]
Parameters = Sequence[Any] | Row
ROWS_PER_INSERT = 500
_VALUES_PER_QUERY = 10_000
# Looks each value up in an index. Given `= ANY(…)`, PostgreSQL reads all the rows of a workflow that its
# statistics take for a small one. OFFSET keeps it from rewriting the query into that.
_FOR_EACH = "SELECT found.* FROM unnest(%s) wanted CROSS JOIN LATERAL ({sql} OFFSET 0) found"
_Statement = tuple[str, list[Any]]
_held: ContextVar[list[_Statement] | None] = ContextVar("held_statements", default=None)


class _Cursor(psycopg.Cursor):
    """Django's own cursor puts the values in the text, so that PostgreSQL plans it afresh each time."""

    def execute(self, query: Any, params: Any = None, **options: Any) -> Any:
        # A lateral join is not prepared: a plan made while the table was small would scan it for each row.
        return super().execute(query, params, prepare=False if "LATERAL" in query else None, binary=True)


def query(sql: str, params: Parameters = ()) -> list[tuple[Any, ...]]:
    """Return the rows as tuples. `named` returns them as dictionaries."""
    return _execute(sql, params)[1]


def query_among(sql: str, params: Sequence[Any], values: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """Run `query` with `{among}` standing for `IN (values)`. It must come after every other parameter."""
    return (row for statement in _among(sql, params, values) for row in query(*statement))


def named_among(sql: str, params: Sequence[Any], values: Sequence[Any]) -> Iterator[dict[str, Any]]:
    return (row for statement in _among(sql, params, values) for row in named(*statement))


def _among(sql: str, params: Sequence[Any], values: Sequence[Any]) -> Iterator[_Statement]:
    for batch in batches(dict.fromkeys(values), _VALUES_PER_QUERY):
        if current().vendor == "postgresql" and len(batch) > 1:
            yield _FOR_EACH.format(sql=sql.format(among="= wanted")), [batch, *params]
        else:
            yield sql.format(among=f"IN ({marks(batch)})"), [*params, *batch]


def named(sql: str, params: Parameters = ()) -> list[dict[str, Any]]:
    names, rows = _execute(sql, params)
    return [dict(zip(names, row, strict=True)) for row in rows]


def _execute(sql: str, params: Parameters) -> tuple[list[str], list[tuple[Any, ...]]]:
    connection: Any = current()
    if connection.vendor != "postgresql":
        with connection.cursor() as cursor:
            rows = list(cursor.execute(sql, params))
            return [column[0] for column in cursor.description or ()], rows
    connection.ensure_connection()
    with connection.wrap_database_errors:
        cursor = _Cursor(connection.connection)
        wrap = connection.make_debug_cursor if connection.queries_logged else connection.make_cursor
        wrap(cursor).execute(sql, params)
        result: Any = cursor.pgresult
        names = [result.fname(n).decode() for n in range(result.nfields)]
        return names, cursor.fetchall() if names else []


def marks(values: Sequence[Any]) -> str:
    return ", ".join(["%s"] * len(values))


@cache
def columns(model: type[Model], alias: str, without: tuple[str, ...] = ()) -> str:
    """A select list of the model's columns, for `instance`."""
    return ", ".join(
        # As text, which is what the field's converter expects.
        f"CAST({alias}.{field.column} AS TEXT) AS {field.column}"
        if field.get_internal_type() == "JSONField"
        else f"{alias}.{field.column}"
        for field in model._meta.concrete_fields
        if field.name not in without
    )


def instance(model: type[M], row: Row) -> M:
    """A model from a row of `named`. A field that the row lacks is loaded on first use."""
    connection = current()
    values = {}
    for name, column, converters in _converters(model):
        if name in row:
            values[name] = row[name]
            for convert in converters:
                values[name] = convert(values[name], column, connection)
    # As unpickling does. `from_db` sets each field through its descriptor, and a page of messages
    # makes two instances for each message.
    new = model.__new__(model)
    new.__dict__.update(values, _state=ModelState())
    new._state.adding, new._state.db = False, connection.alias
    return new


@cache
def _converters(model: type[Model]) -> list[tuple[str, Any, list[Any]]]:
    connection = current()
    found = []
    for field in model._meta.concrete_fields:
        column = field.get_col(model._meta.db_table)
        converters = connection.ops.get_db_converters(column) + column.get_db_converters(connection)
        found.append((field.attname, column, converters))
    return found


def row_of(new: Model) -> dict[str, Any]:
    """The row that saving a new model would insert. The database fills in the id and its own defaults."""
    connection, row = current(), {}
    for field in new._meta.concrete_fields:
        value = getattr(new, field.attname)
        if not field.primary_key and not hasattr(value, "resolve_expression"):
            as_it_is = type(value) in (int, str, bytes, bool) and field.get_internal_type() != "JSONField"
            row[field.attname] = value if as_it_is else field.get_db_prep_save(value, connection)
    return row


def insert_rows(model: type[Model], rows: Sequence[Row], then: str = "") -> list[tuple[Any, ...]]:
    """Insert rows that all have the same columns. `then` is an ON CONFLICT or a RETURNING clause."""
    return [returned for sql, params in _inserts(model, rows) for returned in query(f"{sql} {then}", params)]


def insert_rows_later(model: type[Model], rows: Sequence[Row]) -> None:
    """Insert rows. Inside `batched`, they are sent before the next statement or at the end of the block."""
    held = _held.get()
    if held is None or len(rows) > ROWS_PER_INSERT:
        insert_rows(model, rows)
    else:
        held += _inserts(model, rows)


def _inserts(model: type[Model], rows: Sequence[Row]) -> Iterator[_Statement]:
    for batch in batches(rows, ROWS_PER_INSERT):
        names = list(batch[0])
        values = ", ".join([f"({marks(names)})"] * len(batch))
        sql = f"INSERT INTO {model._meta.db_table} ({', '.join(names)}) VALUES {values}"
        yield sql, [row[name] for row in batch for name in names]


@contextmanager
def batched() -> Iterator[None]:
    """On PostgreSQL, combine the calls of `insert_rows_later` into one statement. It needs a transaction."""
    connection = current()
    held: list[_Statement] = []

    def send() -> None:
        if held:
            *first, last = (sql for sql, _ in held)
            params = [value for _, values in held for value in values]
            held.clear()
            steps = ", ".join(f"s{n} AS ({sql})" for n, sql in enumerate(first))
            query(f"WITH {steps} {last}" if first else last, params)

    def send_first(execute: Any, *statement: Any) -> Any:
        send()
        return execute(*statement)

    token = _held.set(held if connection.vendor == "postgresql" else None)
    try:
        with connection.execute_wrapper(send_first):
            yield
        send()
    finally:
        _held.reset(token)
