"""Workflows whose agent runs elsewhere, and continuing a copy of one here."""

import uuid
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from chat.transcripts.formats.openai import parse
from chat.transcripts.importer import import_transcript
from tests.support import graphs, pausing
from tests.support.api import Api, Thread, said
from tests.support.graphs import say
from tests.support.pausing import call, done
from workflows.models import Share, Workflow


@pytest.fixture
def browser(client, user):
    client.force_login(user)
    return client


def thread_named(name):
    return {"configurable": {"thread_id": name}}


def copy_of(browser, api, thread, **fields):
    response = browser.post(f"/workflows/{thread.id}/copy/", {"agent": "chat", **fields})
    assert response.status_code == 302, response.text
    return Thread(api, int(response.url.split("/")[2]))


def test_what_was_written_from_outside_is_external_and_the_upgrade_finds_the_same(api, saver):
    echo = graphs.echo.compile(saver)
    for name in ("saver", "pruned saver"):
        say(echo, "hi", thread_named(name))
    say(graphs.delta_echo.compile(saver), "hi", thread_named("at exit"), durability="exit")
    echo.update_state(thread_named("updated"), {"messages": [("user", "hi")]})
    assert api.thread("saver").say("Say 1", 409)["code"] == "external"
    api.create(thread_id="posted").put("1", None, {"messages": said("hi")})
    api.create(thread_id="chosen", agent="planner").put("1", None, {"messages": said("hi")})
    api.create(thread_id="empty")
    for name in ("hosted", "pruned hosted"):
        api.create(thread_id=name).say("Say 1")
    import_transcript(api.user.pk, parse({"id": "imported", "messages": said("hi")}))
    saver.prune(["pruned saver", "pruned hosted"])
    saver.copy_thread("hosted", "copy of hosted")
    saver.copy_thread("saver", "copy of saver")

    def external():
        return {each["thread_id"] for each in api.get("workflows/")["results"] if each["external"]}

    expected = {"saver", "pruned saver", "at exit", "updated", "posted", "copy of saver"}
    assert external() == expected
    Workflow.objects.update(external=None)
    migration = import_module("chat.migrations.0007_external_workflows")
    migration.mark_external(apps, SimpleNamespace(connection=connection))
    assert external() == expected
    api.call("PATCH", api.thread("saver").path, {"agent": "chat"})
    say(echo, "hi", thread_named("saver"))
    assert external() == expected - {"saver"}


def test_the_page_puts_no_foreign_reply_into_an_outside_agents_thread(api, new_saver, browser):
    say(graphs.echo.compile(new_saver()), "hi")
    thread = api.thread()
    before = thread.get("messages/")
    text = browser.get(f"/workflows/{thread.id}/").text
    assert "runs elsewhere" in text
    assert not [label for label in (">Send<", ">Edit<", ">Regenerate<") if label in text]
    for form in ({"replace": before["results"][1]["message_id"]}, {"content": "more"}):
        assert browser.post(f"/workflows/{thread.id}/send/", form).status_code == 409

    key = uuid.uuid4().hex
    copy = copy_of(browser, api, thread, key=key)
    assert copy_of(browser, api, thread, key=key).id == copy.id
    copy.say("Say 1")
    assert (copy.texts(), copy.get()["external"]) == (["hi", "hi", "Say 1", "1"], False)
    assert thread.get("messages/") == before


def test_a_copy_gives_up_a_call_that_waits_for_approval(api, saver, browser, settings):
    settings.THREADFOLD_AGENTS = "approving=tests.support.pausing:approving"
    done.clear()
    say(pausing.approving.copy({"checkpointer": saver}), call("send", to="ann"))
    thread = api.thread()
    text = browser.get(f"/workflows/{thread.id}/").text
    assert ("asks for approval" in text, ">Approve<" in text) == (True, False)

    for agent in ("chat", "approving"):
        copy = copy_of(browser, api, thread, agent=agent)
        assert (copy.status, copy.get("messages/")["interrupts"]) == ("idle", [])
        copy.say(status=409, resume={"decisions": [{"type": "approve"}]})
        copy.say("Say 1")
        assert ("not run" in copy.texts()[2], done, thread.status) == (True, [], "input_required")


def test_a_state_that_the_agent_cannot_continue_is_not_copied(api, browser):
    thread = api.create()
    thread.put("not-a-uuid", None, {"messages": said("hi")})
    response = browser.post(f"/workflows/{thread.id}/copy/", {"agent": "chat"})
    assert (response.status_code, "not a UUID" in response.text, Workflow.objects.count()) == (409, True, 1)


def test_a_reader_continues_a_copy_of_their_own(api, client, django_user_model):
    thread, reader = api.create(), django_user_model.objects.create_user("bo")
    thread.say("Say 1")
    client.force_login(reader)
    assert client.post(f"/workflows/{thread.id}/copy/", {"agent": "chat"}).status_code == 404
    Share.objects.create(owner=api.user, workflow_id=thread.id, user=reader)
    copy = copy_of(client, Api(reader), thread)
    copy.say("Say 2")
    assert (copy.texts(), thread.texts()) == (["Say 1", "1", "Say 2", "2"], ["Say 1", "1"])
    api.get(copy.path, 404)
