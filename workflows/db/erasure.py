"""Removing deleted data from SQLite's files.

`secure_delete`, which the settings turn on, overwrites deleted rows in the database file. The older
versions of their pages stay in the write-ahead log until it is truncated.
"""

import logging
import sqlite3
import threading
from contextlib import closing
from functools import partial

from django.db import transaction

from workflows.db.connections import current

logger = logging.getLogger("threadfold")
_SECONDS_FOR_READERS = 0.5  # writers are blocked for as long as it waits
_SECONDS_BETWEEN_TRIES = 5.0
_retry_is_scheduled = threading.Event()


def erase_deleted_data() -> None:
    """Truncate the log once the open transaction has committed. Call it after a deletion's last write."""
    if current().vendor == "sqlite":
        transaction.on_commit(partial(_truncate_log, current().settings_dict["NAME"]))


def _truncate_log(database: str) -> None:
    if _retry_is_scheduled.is_set():
        return
    try:
        with closing(sqlite3.connect(database, timeout=_SECONDS_FOR_READERS)) as connection:
            busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    except sqlite3.Error as error:
        logger.warning("Deleted data may remain in SQLite's log: %s.", error)
        return
    if busy:  # a long read, such as a backup, still needs the old pages
        _retry_is_scheduled.set()
        timer = threading.Timer(_SECONDS_BETWEEN_TRIES, _retry, [database])
        timer.daemon = True
        timer.start()


def _retry(database: str) -> None:
    _retry_is_scheduled.clear()
    _truncate_log(database)
