from tests.support import graphs
from tests.support.events import listen
from tests.support.graphs import say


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
