"""Raw SQL, for what runs at every step of a graph. There, a round trip costs more than the work in it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import psycopg

from workflows.db.connections import current

ROWS_PER_INSERT = 500
_Statement = tuple[str, list[Any]]
_held: ContextVar[list[_Statement] | None] = ContextVar("held_statements", default=None)


class _Cursor(psycopg.Cursor):
    """Django's own cursor puts the values in the text, so that PostgreSQL plans it afresh each time."""

    def execute(self, query: Any, params: Any = None, **options: Any) -> Any:
        # A walk is not prepared: a plan made while the table was small would scan it at every step.
        return super().execute(query, params, prepare=False if "RECURSIVE" in query else None, binary=True)


def query(sql: str, params: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    connection: Any = current()
    if connection.vendor != "postgresql":
        with connection.cursor() as cursor:
            return list(cursor.execute(sql, params))
    connection.ensure_connection()
    with connection.wrap_database_errors:
        cursor = _Cursor(connection.connection)
        wrap = connection.make_debug_cursor if connection.queries_logged else connection.make_cursor
        wrap(cursor).execute(sql, params)
        return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []


def marks(values: Sequence[Any]) -> str:
    return ", ".join(["%s"] * len(values))


def _inserts(
    statement: str, rows: Sequence[Sequence[Any]], after: Sequence[Any] = ()
) -> Iterator[_Statement]:
    for start in range(0, len(rows), ROWS_PER_INSERT):
        batch = rows[start : start + ROWS_PER_INSERT]
        values = ", ".join([f"({marks(batch[0])})"] * len(batch))
        yield statement.format(rows=values), [*(value for row in batch for value in row), *after]


def insert(statement: str, rows: Sequence[Sequence[Any]], after: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    """Run an INSERT whose `{rows}` stands for its VALUES. `after` are the parameters that follow those."""
    return [row for each in _inserts(statement, rows, after) for row in query(*each)]


def insert_later(statement: str, rows: Sequence[Sequence[Any]]) -> None:
    """`insert`, but inside `batched` it waits for the next statement or the end of the block."""
    held = _held.get()
    if held is None or len(rows) > ROWS_PER_INSERT:
        insert(statement, rows)
    else:
        held += _inserts(statement, rows)


@contextmanager
def batched() -> Iterator[None]:
    """Send the inserts that wait to PostgreSQL as one statement. Use it inside a transaction."""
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
