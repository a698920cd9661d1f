"""The files in `THREADFOLD_HOME`: the generated secret key and the SQLite database."""

import os
import secrets
import sqlite3
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from config.environment import env


def folder() -> Path:
    return Path(env.str("THREADFOLD_HOME", ".threadfold")).expanduser().resolve()


def database_settings() -> dict[str, Any]:
    if env.str("DATABASE_URL", ""):
        return env.db()
    return {"ENGINE": "django.db.backends.sqlite3", "NAME": str(folder() / "threadfold.sqlite3")}


def secret_key() -> str:
    path = folder() / "secret_key"
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A temporary file is readable by its owner alone. Linking it publishes it whole, and lets
        # only the first of several starting processes win.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            os.link(draft.name, path)
    return path.read_text().strip()


class PrivateSQLiteConnection(sqlite3.Connection):
    def __init__(self, database: str, *args: Any, **kwargs: Any) -> None:
        _make_private(database)
        super().__init__(database, *args, **kwargs)


@cache
def _make_private(database: str) -> None:
    """Let only its owner read the database. SQLite gives a new log the mode of the database."""
    with suppress(OSError):  # it exists already, or SQLite is about to report the same problem
        Path(database).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        Path(database).touch(mode=0o600, exist_ok=False)
    for suffix in ("", "-wal", "-shm"):
        with suppress(OSError):  # there is no such file, or it belongs to another user
            os.chmod(database + suffix, os.stat(database + suffix).st_mode & 0o700)
