"""Deleting all the workflows that match the list's filters."""

import subprocess

import pytest
from django.db import connection

from tests.support import graphs
from tests.support.api import Api, said
from tests.support.rows import tables_with
from workflows import deleting
from workflows.models import Workflow
from workflows.search import finding, sources, updating

pytestmark = pytest.mark.postgres
BEN = {"metadata.user_id": "ben"}


def chat(saver, thread_id, user_id):
    config = {"configurable": {"thread_id": thread_id, "user_id": user_id}}
    graphs.say(graphs.echo.compile(saver), f"I am {user_id}", config)


def thread_ids():
    return set(Workflow.objects.values_list("thread_id", flat=True))


def test_one_end_user_is_erased_whether_indexed_or_not(api, saver, monkeypatch):
    monkeypatch.setattr(deleting, "_BATCH", 2)
    chat(saver, "indexed", "zanzibar")
    chat(saver, "was anothers", "ann")
    updating.catch_up()
    chat(saver, "was anothers", "zanzibar")
    chat(saver, "new", "zanzibar")
    chat(saver, "kept", "ann")
    api.create(thread_id="posted", metadata={"user_id": "zanzibar"})
    assert api.call("DELETE", "workflows/", **{"metadata.user_id": "zanzibar"}) == {"deleted": 4}
    assert (thread_ids(), tables_with("zanzibar")) == ({"kept"}, set())
    assert api.call("DELETE", "workflows/", q="ann", agent="notes") == {"deleted": 0}
    assert api.call("DELETE", "workflows/", q="ann", agent="chat") == {"deleted": 1}


def test_what_others_share_is_not_deleted(api, django_user_model):
    bob = Api(django_user_model.objects.create_user("bob"))
    bob.create(thread_id="bobs", metadata={"user_id": "ben"})
    bob.call("POST", "shares/", {"user": "ada"}, 201)
    assert api.call("DELETE", "workflows/", **BEN) == {"deleted": 0}
    assert thread_ids() == {"bobs"}


def test_a_filter_that_could_take_too_much_is_refused(api):
    api.create(thread_id="t", metadata={"user_id": "ben", "token": "x"})
    for query in (
        {},
        {"metadata.user_id": ""},
        {"metadata.": "ben"},
        {"metadata.user_id": ["ann", "ben"]},
        {"metadata.token": "x"},
        {"user_id": "ben"},
        *({name: " "} for name in ("q", "search", "agent", "created_before")),
        *({**BEN, name: "1"} for name in ("shared", "page_size", "agnet", "created_before")),
    ):
        assert api.call("DELETE", "workflows/", status=400, **query)["fields"]
    assert api.client.delete("/api/v1/workflows/?status=unknown").status_code == 400
    assert thread_ids() == {"t"}


@pytest.mark.parametrize("cause", ["no time", "a fault"])
def test_nothing_is_deleted_while_a_workflow_may_be_missed(api, saver, monkeypatch, cause):
    chat(saver, "indexed", "ben")
    updating.catch_up()
    chat(saver, "new", "ben")
    if cause == "no time":
        monkeypatch.setattr(finding, "SECONDS_TO_CATCH_UP", 0)
    else:
        monkeypatch.setattr(sources, "texts", [lambda *_: 1 / 0])
    api.call("DELETE", "workflows/", status=503, **BEN)
    assert thread_ids() == {"indexed", "new"}


@pytest.mark.skipif(connection.vendor != "sqlite", reason="only SQLite's files are within reach")
@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("path", ["", "branches/"])
def test_no_file_of_sqlite_keeps_deleted_words(api, path, indexed):
    def files_with_it():
        """In another process, because closing the file in this one would drop SQLite's locks."""
        name = str(connection.settings_dict["NAME"])
        found = subprocess.run(
            ["grep", "-lia", "quixotry", name, f"{name}-wal"], capture_output=True, check=False
        )
        return found.stdout.split()

    thread = api.create()
    thread.put("1", None, {"messages": said("Quixotry is my password")})
    if indexed:
        updating.catch_up()
    assert files_with_it()
    api.call("DELETE", thread.path + path, status=204, thread_ts="1")
    assert files_with_it() == []
