"""What a failure of the database means: try again, free some space, or repair it."""

import shutil
import sqlite3
import time
from pathlib import Path

import psycopg
from django.db import DataError, Error, IntegrityError, InterfaceError, OperationalError
from django.db.backends.base.base import BaseDatabaseWrapper
from psycopg_pool import PoolTimeout

from threadfold.errors import ThreadfoldError, Unavailable

_LEAST_FREE_BYTES = 2**20
_SECONDS_REMEMBERED = 30
_MIGRATE = " If it lacks migrations, run `threadfold migrate`."
_UNAVAILABLE = "The database is unavailable. Try again in a moment."
_last_full = -float("inf")


class TimedOut(Unavailable):
    """The database did not answer in time, so trying again at once would only double the wait."""


class DatabaseFault(ThreadfoldError):
    """The database answers but cannot do the work, and will not until an operator has seen to it."""


class DiskFull(DatabaseFault):
    status = 507

    def __init__(self) -> None:
        super().__init__("The database's disk is full. Nothing can be stored until space is freed.")


def explain(error: Exception, connection: BaseDatabaseWrapper) -> ThreadfoldError | None:
    """Return `None` for an error that is not the database's, or that is about one statement's values."""
    global _last_full
    if not isinstance(error, Error) or isinstance(error, (IntegrityError, DataError)):
        return None
    cause = error.__cause__
    explanation: ThreadfoldError | None = None
    if isinstance(cause, sqlite3.Error) and hasattr(cause, "sqlite_errorname"):
        explanation = _of_sqlite(cause, connection)
    elif isinstance(cause, psycopg.Error) and cause.sqlstate:
        explanation = _of_postgres(cause.sqlstate, cause.diag.message_primary)
    elif isinstance(cause, (PoolTimeout, psycopg.errors.ConnectionTimeout)):
        explanation = TimedOut(_UNAVAILABLE)
    elif isinstance(error, (OperationalError, InterfaceError)):  # the connection was refused or lost
        explanation = Unavailable(_UNAVAILABLE)
    if isinstance(explanation, DiskFull):
        _last_full = time.monotonic()
    return explanation


def check_space(connection: BaseDatabaseWrapper) -> None:
    """Raise `DiskFull` if a write has just failed for it, or if SQLite's disk shows it."""
    if time.monotonic() < _last_full + _SECONDS_REMEMBERED or _sqlite_disk_is_full(connection):
        raise DiskFull


def _of_sqlite(cause: sqlite3.Error, connection: BaseDatabaseWrapper) -> ThreadfoldError:
    name = cause.sqlite_errorname
    if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return Unavailable(_UNAVAILABLE)
    # If the full disk keeps SQLite from creating or growing its log, it reports IOERR or CANTOPEN.
    if name == "SQLITE_FULL" or (
        name.startswith(("SQLITE_IOERR", "SQLITE_CANTOPEN")) and _sqlite_disk_is_full(connection)
    ):
        return DiskFull()
    advice = _MIGRATE if str(cause).startswith("no such") or "has no column" in str(cause) else ""
    return DatabaseFault(f"The database reports: {cause}.{advice}")


def _of_postgres(sqlstate: str, message: str | None) -> ThreadfoldError:
    """The codes are those of the appendix "PostgreSQL Error Codes" in its manual."""
    if sqlstate == psycopg.errors.DiskFull.sqlstate:
        return DiskFull()
    if sqlstate == psycopg.errors.ReadOnlySqlTransaction.sqlstate:
        return Unavailable("The database is read-only, as during a failover. Try again in a moment.")
    # A lost connection, a deadlock, a lack of resources, a lock that is taken, a shutdown.
    if sqlstate.startswith(("08", "40", "53", "55P03", "57")):
        return Unavailable(_UNAVAILABLE)
    missing = (psycopg.errors.UndefinedTable.sqlstate, psycopg.errors.UndefinedColumn.sqlstate)
    return DatabaseFault(f"The database reports: {message}.{_MIGRATE if sqlstate in missing else ''}")


def _sqlite_disk_is_full(connection: BaseDatabaseWrapper) -> bool:
    folder = Path(connection.settings_dict["NAME"]).parent
    return (
        connection.vendor == "sqlite"
        and folder.is_dir()
        and shutil.disk_usage(folder).free < _LEAST_FREE_BYTES
    )
