"""Where the command keeps its files, and who may read them."""

import os
import sqlite3
import stat
import subprocess
from contextlib import closing

import pytest

from config.home import PrivateSQLiteConnection
from tests.support.server import THREADFOLD


def modes(folder):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}


@pytest.mark.parametrize(
    "command", ["verify", "prune --older-than 90", "stats", "token ada", "dumpdata", "changepassword ada"]
)
def test_in_the_wrong_folder_a_command_names_the_database_and_creates_nothing(tmp_path, command):
    env = {
        name: value for name, value in os.environ.items() if name not in ("THREADFOLD_HOME", "DATABASE_URL")
    }
    result = subprocess.run(
        [*THREADFOLD, *command.split()], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert result.returncode == 1
    assert result.stderr.startswith(f"There is no database at {tmp_path}/.threadfold/threadfold.sqlite3.")
    assert list(tmp_path.iterdir()) == []


def test_a_new_database_and_its_dump_are_private_in_a_folder_that_is_not(threadfold, tmp_path):
    (tmp_path / "home").mkdir(mode=0o755)
    threadfold("token", "ada", "--create")
    threadfold("dumpdata", "--output", tmp_path / "home" / "all.json")
    assert modes(tmp_path / "home") == {"all.json": 0o600, "secret_key": 0o600, "threadfold.sqlite3": 0o600}


def test_a_restored_database_and_its_log_become_private(tmp_path):
    database = tmp_path / "restored"
    with closing(sqlite3.connect(database)) as other:
        database.chmod(0o644)
        other.executescript("PRAGMA journal_mode=WAL; CREATE TABLE notes (text)")
        assert set(modes(tmp_path).values()) == {0o644}
        sqlite3.connect(str(database), factory=PrivateSQLiteConnection).close()
        assert modes(tmp_path) == {"restored": 0o600, "restored-wal": 0o600, "restored-shm": 0o600}
