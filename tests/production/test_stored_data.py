"""What a release stored must open in every later one, and survive a backup and a move."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.postgres import binaries

FORMATS = Path(__file__).parent / "formats"
DUMP = (
    "dumpdata",
    "--format",
    "jsonl",
    "--natural-foreign",
    "--exclude",
    "contenttypes",
    "--exclude",
    "auth.permission",
    "--output",
)


def restore(dump, home):
    home.mkdir()
    with closing(sqlite3.connect(home / "threadfold.sqlite3")) as database:
        database.executescript(dump.read_text())
    return json.loads(dump.with_suffix(".json").read_text())


def read(threadfold, **variables):
    return json.loads(
        threadfold("shell", "-v0", "-c", "from tests.production.sample import read; read()", **variables)
    )


def within(expected, found):
    """A later release may add fields."""
    if isinstance(expected, dict):
        return {key: within(value, found[key]) for key, value in expected.items()}
    return (
        [within(*pair) for pair in zip(expected, found, strict=True)] if isinstance(expected, list) else found
    )


@pytest.mark.parametrize("dump", sorted(FORMATS.glob("*.sql")), ids=lambda path: path.stem)
def test_a_released_format_opens_whole_and_so_does_its_backup(dump, threadfold, tmp_path):
    expected = restore(dump, tmp_path / "home")
    (tmp_path / "restored").mkdir()
    with closing(sqlite3.connect(tmp_path / "home" / "threadfold.sqlite3")) as database:
        database.execute("VACUUM INTO ?", [str(tmp_path / "restored" / "threadfold.sqlite3")])
    assert within(expected, read(threadfold, THREADFOLD_HOME=str(tmp_path / "restored"))) == expected


def test_the_sample_of_todays_format_can_be_dumped_and_opened(threadfold, tmp_path):
    threadfold("migrate")
    threadfold("shell", "-c", f"from tests.production.sample import make; make({str(tmp_path / 'new')!r})")
    expected = restore(tmp_path / "new.sql", tmp_path / "restored")
    with closing(sqlite3.connect(tmp_path / "restored" / "threadfold.sqlite3")) as database:
        kinds = database.execute("SELECT DISTINCT packed FROM workflows_workflow ORDER BY 1").fetchall()
        [(most_parts,)] = database.execute("SELECT max(number) FROM checkpoints_archivepart")
    assert (kinds, most_parts > 1) == ([(0,), (1,)], True)
    assert read(threadfold, THREADFOLD_HOME=str(tmp_path / "restored")) == expected


@pytest.mark.parametrize("dump", ["1.sql", "2.sql", "3.sql"])
def test_sqlite_moves_to_postgresql_whose_backup_restores(dump, own_postgres, threadfold, tmp_path):
    expected = restore(FORMATS / dump, tmp_path / "home")
    moved, restored = (own_postgres.create(f"{name}_{Path(dump).stem}") for name in ("moved", "restored"))
    threadfold("migrate")
    threadfold(*DUMP, tmp_path / "all.jsonl")
    threadfold("migrate", DATABASE_URL=moved)
    threadfold("loaddata", tmp_path / "all.jsonl", DATABASE_URL=moved)
    subprocess.run(
        [binaries() / "pg_dump", "--format", "custom", "--file", tmp_path / "backup", moved], check=True
    )
    subprocess.run(
        [binaries() / "pg_restore", "--no-owner", "--dbname", restored, tmp_path / "backup"], check=True
    )
    assert within(expected, read(threadfold, DATABASE_URL=restored)) == expected
