"""A failure of the database reaches every caller with its cause."""

import random
import shutil
from contextlib import contextmanager

import pytest
from django.core.management import CommandError
from django.db import connection
from django.test import Client

from tests.support.api import command, said
from tests.support.graphs import T, put
from threadfold.errors import ThreadfoldError, Unavailable
from workflows.db import connections, failures


@contextmanager
def without_headers():
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE checkpoints_checkpointheader RENAME TO elsewhere")
    try:
        yield
    finally:
        with connection.cursor() as cursor:
            cursor.execute("ALTER TABLE elsewhere RENAME TO checkpoints_checkpointheader")


@pytest.fixture
def full_disk(api, monkeypatch):
    """SQLite reports its limit on pages exactly as it does a full disk."""
    if connections.is_postgres():
        pytest.skip("needs SQLite")
    monkeypatch.setattr(failures, "_last_full", -float("inf"))

    @contextmanager
    def cramped_writing():
        with write_transaction():
            cursor = connections.current().connection
            cursor.execute("PRAGMA max_page_count = 1")  # which means: no more than it has
            try:
                yield
            finally:
                cursor.execute("PRAGMA max_page_count = 1000000000")

    write_transaction = connections.write_transaction
    connection.cursor().execute("VACUUM")
    monkeypatch.setattr(connections, "write_transaction", cramped_writing)


def test_a_missing_table_is_named_by_the_api_the_pages_and_a_command(api):
    thread, browser = api.create(), Client(headers={"Accept": "text/html"})
    thread.put("1", None, {"messages": said("hi")})
    browser.force_login(api.user)
    query = {"query": "{duoWorkflowWorkflows {nodes {latestCheckpoint {duoMessages {content}}}}}"}
    with without_headers():
        responses = [
            api.client.get(f"/api/v1/{thread.path}messages/"),
            api.client.post("/api/graphql", query, "application/json"),
            browser.get(f"/workflows/{thread.id}/"),
        ]
        with pytest.raises(CommandError, match=r"checkpoints_checkpointheader.*threadfold migrate"):
            command("verify")
    for response in responses:
        assert (response.status_code, response.get("Retry-After")) == (500, None)
        assert "checkpoints_checkpointheader" in response.text
        assert "threadfold migrate" in response.text


def test_a_missing_table_is_named_by_a_saver(new_saver):
    saver = new_saver()
    with without_headers(), pytest.raises(ThreadfoldError, match="checkpoints_checkpointheader") as raised:
        put(saver, T, {"a": 1})
    assert not isinstance(raised.value, Unavailable)


def test_a_full_disk_is_named_by_a_saver(api, new_saver, full_disk):
    api.create(thread_id="t")
    with pytest.raises(ThreadfoldError, match="disk is full"):
        put(new_saver(), T, {"noise": random.Random(1).randbytes(200_000)})


def test_a_full_disk_is_named_by_the_api_and_the_health_check(api, full_disk, monkeypatch):
    thread = api.create()
    assert Client().get("/healthz").status_code == 200
    refusal = thread.put("1", None, {"noise": random.Random(1).randbytes(200_000).hex()}, 507)
    assert "disk is full" in refusal["detail"]
    assert thread.get("checkpoints/")["results"] == []
    health = Client().get("/healthz")
    assert (health.status_code, health.json()) == (507, refusal)
    monkeypatch.setattr(failures, "_SECONDS_REMEMBERED", 0)
    assert Client().get("/healthz").status_code == 200


def test_the_health_check_sees_a_full_disk_before_any_write(full_disk, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    assert "disk is full" in Client().get("/healthz").json()["detail"]
