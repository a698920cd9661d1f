import asyncio

import httpx
import pytest
from django.utils import timezone
from knox.crypto import hash_token
from knox.models import AuthToken
from langgraph.types import Interrupt

from chat.engine import dispatch
from chat.live import sse
from chat.live.hub import hub
from chat.live.viewers import Viewer, refusals
from chat.turns import actions as turns
from chat.turns.request import Turn
from tests.support import graphs
from tests.support.api import Api, said, texts
from tests.support.events import listen
from tests.support.graphs import T, put, say
from workflows.models import Share, Workflow
from workflows.tokens import create_token


def of_kind(events, kind):
    return [each for each in events if each.get("event") == kind]


def test_a_run_sends_its_tokens_messages_and_statuses(api, url):
    thread = api.create()
    with listen(url, api.token, thread.id) as until:
        until(status="idle")
        run = thread.say("Say one two")
        events = until(status="succeeded")
    assert "".join(each["content"] for each in of_kind(events, "token")) == "one two"
    assert [each["content"] for each in of_kind(events, "message")] == ["Say one two", "one two"]
    assert {each["run_id"] for each in events} == {run["run_id"]}
    assert events[-1]["head"] == run["head"]


def test_a_client_that_reconnects_gets_the_messages_it_missed_and_no_tokens(api, url):
    thread = api.create()
    with listen(url, api.token, thread.id) as until:
        until(status="idle")
        thread.say("Say 1")
        last = until(event="message")[-1]["id"]
    thread.say("Say 2")
    with listen(url, api.token, thread.id, last) as until:
        events = until(content="2")
    assert [each["content"] for each in events if "content" in each] == ["1", "Say 2", "2"]


def test_an_outside_agents_messages_arrive(api, url, saver):
    thread = api.create(thread_id="t")
    with listen(url, api.token, thread.id) as until:
        until(status="idle")
        say(graphs.echo.compile(saver), "Say 1")
        assert [each["content"] for each in of_kind(until(content="1"), "message")] == ["Say 1", "1"]


def test_a_quiet_stream_has_a_heartbeat_and_ends_with_its_workflow(api, url, monkeypatch):
    monkeypatch.setattr("chat.live.sse._HEARTBEAT_SECONDS", 0.05)
    thread = api.create()
    with listen(url, api.token, thread.id) as until:
        assert until(comment="heartbeat")
        api.call("DELETE", thread.path, status=204)
        assert until(comment="not_found")


def test_steps_that_add_no_message_are_told_in_every_lineage(api, url, new_saver):
    thread, saver = api.create(thread_id="t"), new_saver()
    with listen(url, api.token, thread.id) as until:
        until(status="idle")
        for namespace in ("", "inner:1"):
            config = {"configurable": {"thread_id": "t", "checkpoint_ns": namespace}}
            thread_ts = put(saver, config, {"count": 1})["configurable"]["checkpoint_id"]
            step = {"event": "step", "thread_ts": thread_ts, "checkpoint_ns": namespace, "run_id": None}
            assert until(event="step") == [step]


def test_an_outside_agents_second_interrupt_in_a_step_is_told(api, url, saver):
    thread, config = api.create(thread_id="t"), put(saver, T, {})
    with listen(url, api.token, thread.id) as until:
        until(status="idle")
        for task in ("one", "two"):
            saver.put_writes(config, [("__interrupt__", [Interrupt(task)])], task)
            until(status="input_required", updated_at=Workflow.objects.get().updated_at.isoformat())


def test_a_deletion_that_leaves_the_status_as_it_was_is_told(api, url, saver):
    thread = api.create(thread_id="t")
    put(saver, put(saver, T, {"messages": said("one")}), {"messages": said("one", "two")})
    with listen(url, api.token, thread.id) as until:
        until(status="idle")
        api.call(
            "DELETE", f"{thread.path}branches/", status=204, thread_ts=thread.message("two")["thread_ts"]
        )
        assert until(event="status")[-1]["status"] == "idle"


@pytest.mark.parametrize("removed", ["first", "second"])
def test_nothing_is_sent_again_after_a_removal(api, url, saver, removed):
    thread, graph = api.create(thread_id="t"), graphs.echo.compile(saver)
    with listen(url, api.token, thread.id) as until:
        until(status="idle")
        for run_id in ("first", "second"):
            say(graph, f"Say {run_id}", {**T, "metadata": {"run_id": run_id}})
            until(content=run_id)
        before = len(thread.get("checkpoints/")["results"])
        saver.delete_for_runs([removed])
        assert len(thread.get("checkpoints/")["results"]) < before
        say(graph, "Say third")
        assert texts(of_kind(until(content="third"), "message")) == ["Say third", "third"]


def test_a_former_readers_stream_ends(api, url, django_user_model):
    thread, reader = api.create(), Api(django_user_model.objects.create_user("bob"))
    share = Share.objects.create(owner=api.user, user=reader.user)
    with listen(url, reader.token, thread.id) as until:
        until(status="idle")
        thread.put("1", None, {"messages": said("shared")})
        until(content="shared")
        share.delete()
        assert until(comment="not_found")
        with pytest.raises(StopIteration):
            until()


@pytest.mark.parametrize("how", ["revoked", "expired", "deactivated"])
def test_a_stream_ends_with_its_token_and_sends_no_more(api, url, how):
    thread, token = api.create(), create_token(api.user, name="watching")
    row = AuthToken.objects.filter(details__name="watching")
    with listen(url, token, thread.id) as until:
        until(status="idle")
        if how == "deactivated":
            api.user.is_active = False
            api.user.save()
        else:
            row.delete() if how == "revoked" else row.update(expiry=timezone.now())
            thread.put("1", None, {"messages": said("private")})
        assert until(comment="authentication_failed") == [{"comment": "authentication_failed"}]


@pytest.mark.parametrize("how", ["logout", "new password"])
def test_a_stream_ends_with_its_login(api, url, client, how):
    thread = api.create()
    client.force_login(api.user)
    cookie = {"Cookie": f"sessionid={client.cookies['sessionid'].value}"}
    with httpx.stream("GET", f"{url}/api/v1/{thread.path}events/", headers=cookie, timeout=30) as response:
        lines = response.iter_lines()
        assert any("idle" in line for line in lines)
        if how == "logout":
            client.logout()
        else:
            api.user.set_password("another")
            api.user.save()
        assert ": authentication_failed" in list(lines)


def first_events(api, thread):
    """What a stream sends for its first read."""

    async def read():
        viewer = Viewer(thread.id, api.user.pk, True, token_digest=hash_token(api.token))
        events = sse.Stream(viewer, sse.Cursor(0)).events()
        texts = [await anext(events), await anext(events)]
        await events.aclose()
        return texts[1]

    return asyncio.run(read())


def in_the_middle_of_a_read(monkeypatch, action):
    """Do it once, after a stream has read the runs, and before it reads the workflow and its messages."""
    existing = Workflow.objects.existing

    def act_first(pk):
        monkeypatch.setattr(Workflow.objects, "existing", existing)
        action()
        return existing(pk)

    monkeypatch.setattr(Workflow.objects, "existing", act_first)


def test_a_message_that_follows_the_end_of_a_token_is_not_sent_by_a_read_under_way(api, saver, monkeypatch):
    def revoke_and_write():
        AuthToken.objects.all().delete()
        put(saver, T, {"messages": said("private")})

    thread = api.create(thread_id="t")
    in_the_middle_of_a_read(monkeypatch, revoke_and_write)
    assert first_events(api, thread) == ": authentication_failed\n\n"


@pytest.mark.parametrize("overtaken_by", ["a turn", "a token"])
def test_a_read_that_a_run_overtakes_tells_no_status_without_it(api, monkeypatch, overtaken_by):
    thread = api.create()
    monkeypatch.setattr(dispatch, "dispatch", lambda run_id: None)
    actions = {
        "a turn": lambda: turns.start(Workflow.objects.get(), Turn("hi")),
        "a token": lambda: hub.deliver(thread.id, {"run_id": "r", "content": "He"}),
    }
    in_the_middle_of_a_read(monkeypatch, actions[overtaken_by])
    assert '"run_id": null' not in first_events(api, thread)


def test_watching_many_owners_streams_takes_three_queries(api, django_assert_max_num_queries):
    viewers = [Viewer(n, api.user.pk, True, token_digest=hash_token(api.token)) for n in range(50)]
    stranger = Viewer(1, api.user.pk, True, session_key="gone")
    with django_assert_max_num_queries(3):
        assert list(refusals([*viewers, stranger])) == [stranger]
