"""Connections and transactions, for code that runs outside a request."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from typing import ParamSpec, TypeVar

from django.db import DEFAULT_DB_ALIAS, Error, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from threadfold.errors import Unavailable
from workflows.db import failures

P = ParamSpec("P")
R = TypeVar("R")

_idle: list[BaseDatabaseWrapper] = []
_sqlite_writer = threading.Lock()


def current() -> BaseDatabaseWrapper:
    return connections[DEFAULT_DB_ALIAS]


def is_postgres() -> bool:
    return current().vendor == "postgresql"


def with_db_connection(function: Callable[P, R]) -> Callable[P, R]:
    """Lend `function` a connection, unless its thread already has one. It must be safe to call twice.

    LangGraph calls savers from short-lived threads, and Django would leave a connection open in each.
    """

    @wraps(function)
    def borrower(*args: P.args, **kwargs: P.kwargs) -> R:
        # After a restart of the database the first try finds a dead connection, and the second a new one.
        if not current().in_atomic_block:
            with suppress(Unavailable), explaining(), _borrowed():
                return function(*args, **kwargs)
        with explaining(), _borrowed():
            return function(*args, **kwargs)

    return borrower


@contextmanager
def _borrowed() -> Iterator[None]:
    own = current()
    if own.connection is not None:
        yield
        return
    try:
        lent = _idle.pop()
    except IndexError:
        lent = connections.create_connection(DEFAULT_DB_ALIAS)
        lent.inc_thread_sharing()
    connections[DEFAULT_DB_ALIAS] = lent
    try:
        yield
    finally:
        connections[DEFAULT_DB_ALIAS] = own
        if lent.vendor != "sqlite":  # SQLite has no pool to return it to, so `_idle` is its pool
            lent.close()
        _idle.append(lent)


@with_db_connection
def ping() -> None:
    """`Unavailable` unless the database answers."""
    with current().cursor() as cursor:
        cursor.execute("SELECT 1")


def release() -> None:
    """Give this thread's connection back before a long wait. The next query takes another."""
    if not current().in_atomic_block:
        current().close()


def explained(error: Exception) -> Exception:
    """A failure of the database as an error that names its cause. Any other error is given back."""
    explanation = failures.explain(error, current())
    if isinstance(explanation, Unavailable):  # drop the connections that a restart has broken
        release()
        if pool := getattr(current(), "pool", None):
            pool.check()
    return explanation or error


@contextmanager
def explaining() -> Iterator[None]:
    """Raise a failure of the database as it is `explained`."""
    try:
        yield
    except Error as error:
        if (explanation := explained(error)) is error:
            raise
        raise explanation from error


@contextmanager
def write_transaction() -> Iterator[None]:
    """A transaction that writes, or a part of the one that is open."""
    connection = current()
    with ExitStack() as turn:
        # SQLite makes a second writer sleep and poll, which can starve it. A lock wakes it at once.
        if queues := connection.vendor == "sqlite" and not connection.in_atomic_block:
            turn.enter_context(_sqlite_writer)
        with transaction.atomic():
            if queues:
                transaction.on_commit(turn.close)  # before the other hooks, which may write or send mail
            yield


@contextmanager
def one_process_at_a_time() -> Iterator[None]:
    """For start-up work that several servers on one PostgreSQL may attempt together."""
    if not is_postgres():
        yield
        return
    # On a connection of its own and for one transaction, so that it also holds behind PgBouncer.
    guard = connections.create_connection(DEFAULT_DB_ALIAS)
    try:
        with guard.cursor() as cursor:
            cursor.execute("BEGIN; SELECT pg_advisory_xact_lock(hashtext('threadfold'))")
            try:
                yield
            finally:
                cursor.execute("COMMIT")
    finally:
        guard.close()
