"""Deleted data leaves SQLite's files."""

import sqlite3
import subprocess
from contextlib import closing

import pytest
from django.contrib.auth.models import Group
from django.db import connection

from tests.support.api import eventually
from workflows.db import erasure
from workflows.db.connections import write_transaction

pytestmark = pytest.mark.skipif(connection.vendor != "sqlite", reason="is about SQLite's files")


def is_on_disk(word):
    """Searched in another process, since closing the file in this one would drop SQLite's locks."""
    database = connection.settings_dict["NAME"]
    return subprocess.run(["grep", "--quiet", word, database, f"{database}-wal"]).returncode == 0


def delete_groups():
    with write_transaction():
        Group.objects.all().delete()
        erasure.erase_deleted_data()


def test_it_is_gone_when_the_deletion_returns(user):
    Group.objects.create(name="aubergine")
    connection.cursor().execute("PRAGMA wal_checkpoint")
    assert is_on_disk("aubergine")
    delete_groups()
    assert not is_on_disk("aubergine")


def test_a_long_read_delays_the_erasure_but_not_the_deletion(user, monkeypatch):
    monkeypatch.setattr(erasure, "_SECONDS_FOR_READERS", 0.01)
    monkeypatch.setattr(erasure, "_SECONDS_BETWEEN_TRIES", 0.01)
    Group.objects.create(name="courgette")
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as backup:
        backup.executescript("BEGIN; SELECT count(*) FROM auth_group")
        delete_groups()
        assert is_on_disk("courgette")
    eventually(lambda: not is_on_disk("courgette"))
