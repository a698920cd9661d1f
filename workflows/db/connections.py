"""Connections and transactions, for code that runs outside a request."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import ParamSpec, TypeVar

import psycopg
from django.db import DEFAULT_DB_ALIAS, Error, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from threadfold.errors import Unavailable
from workflows.db import failures

P = ParamSpec("P")
R = TypeVar("R")

_MOST_KEPT_OPEN = 16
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
    def with_connection(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            with explaining(), borrowed_connection(caller_retries=True):
                return function(*args, **kwargs)
        except Unavailable as error:
            if isinstance(error, failures.TimedOut) or current().in_atomic_block:
                raise
        # After a restart of the database, the first try finds a dead connection and the second a new one.
        with explaining(), borrowed_connection():
            return function(*args, **kwargs)

    return with_connection


@contextmanager
def borrowed_connection(*, caller_retries: bool = False) -> Iterator[None]:
    """Lend this thread a connection for the block, unless it has one.

    If the `caller_retries` after a lost connection, one that has just been used is not checked first.
    """
    own = current()
    if own.connection is not None:
        yield
        return
    try:
        lent = _idle.pop()
    except IndexError:
        lent = connections.create_connection(DEFAULT_DB_ALIAS)
        lent.inc_thread_sharing()
    lent.caller_retries = caller_retries  # type: ignore[attr-defined]
    connections[DEFAULT_DB_ALIAS] = lent
    try:
        yield
    finally:
        connections[DEFAULT_DB_ALIAS] = own
        # Closing returns PostgreSQL's to its pool. SQLite has none, and is slow to open, so a few stay open.
        if lent.vendor != "sqlite" or len(_idle) >= _MOST_KEPT_OPEN:
            lent.close()
        if len(_idle) < _MOST_KEPT_OPEN:
            _idle.append(lent)


@with_db_connection
def ping() -> None:
    """Raise `Unavailable` unless the database answers."""
    with current().cursor() as cursor:
        cursor.execute("SELECT 1")


def release() -> None:
    """Give this thread's connection back before a long wait. The next query takes another."""
    if not current().in_atomic_block:
        current().close()


def explained(error: Exception) -> Exception:
    """Turn a failure of the database into an error that names its cause. Return any other as it is."""
    explanation = failures.explain(error, current())
    if isinstance(explanation, Unavailable):  # this thread's connection may be broken
        release()
    return explanation or error


@contextmanager
def explaining() -> Iterator[None]:
    """Replace a failure of the database with the error that `explained` returns for it."""
    try:
        yield
    except Error as error:
        if (explanation := explained(error)) is error:
            raise
        raise explanation from error


@contextmanager
def write_transaction() -> Iterator[None]:
    """Open a transaction that writes, or a savepoint if a transaction is open."""
    connection = current()
    with ExitStack() as lock:
        # SQLite makes a second writer sleep and poll, which can starve it. A lock wakes it at once.
        if takes_lock := connection.vendor == "sqlite" and not connection.in_atomic_block:
            lock.enter_context(_sqlite_writer)
        with transaction.atomic():
            if takes_lock:
                transaction.on_commit(lock.close)  # before the other hooks, which may write or send mail
            yield


@contextmanager
def one_process_at_a_time() -> Iterator[None]:
    """For start-up work that several servers on one PostgreSQL may attempt together."""
    if not is_postgres():
        yield
        return
    # The lock lasts for one transaction, so that it also holds behind PgBouncer. Its connection is not
    # from the pool, which may have only the one that the work needs.
    current().ensure_connection()  # so that a failure to connect is one of Django's errors
    with psycopg.connect(**current().get_connection_params()) as guard:
        guard.execute("SELECT pg_advisory_xact_lock(hashtext('threadfold'))")
        yield
