import pytest

from tests.support import pausing
from tests.support.graphs import say
from tests.support.pausing import call, done, faults

GO_ON = {"continue": True}


def paused_before(thread, **query):
    return thread.get("messages/", **query)["paused_before"]


@pytest.mark.parametrize(("agent", "node"), [("before_tools", "tools"), ("nested_before_tools", "n0")])
def test_only_continue_runs_a_waiting_tool_call(host, agent, node):
    thread = host(agent)
    thread.say(call("send", to="ann"))
    assert (paused_before(thread), thread.status) == ([node], "input_required")
    assert thread.say("no, do not send")["status"] == "succeeded"
    assert (done, paused_before(thread), thread.status) == ([], [], "idle")
    assert thread.say(status=409, **GO_ON)["code"] == "not_paused"
    thread.say(call("send", to="bob"))
    thread.say(**GO_ON)
    assert (done, thread.texts()[-1]) == (["bob"], "Finished: did bob")


def test_a_call_that_a_message_overtook_says_that_it_was_not_run(host):
    thread = host("before_tools")
    point = thread.say(call("send", to="ann"))["head"]
    thread.say("no")
    assert [each["message_type"] for each in thread.messages()] == ["user", "agent", "tool", "user", "agent"]
    assert "not run" in thread.texts()[2]
    assert paused_before(thread, head=point) == []
    thread.say(resume_checkpoint_ts=point, **GO_ON)
    assert (done, thread.texts()[2:]) == (["ann"], ["did ann", "Finished: did ann"])


def test_a_message_at_a_breakpoint_without_calls_joins_the_state_and_the_graph_goes_on(host):
    thread = host("stepwise")
    thread.say("hi")
    faults.append("saw shorter")
    failed = thread.say("shorter")
    assert (thread.texts(), paused_before(thread)) == (["hi", "did draft", "shorter"], [])
    thread.post(f"runs/{failed['run_id']}/retry/", status=200, wait="true")
    assert thread.texts() == ["hi", "did draft", "shorter", "did saw shorter"]
    assert done == ["draft", "saw shorter"]


def test_an_outside_agents_breakpoint_shows_and_another_graph_cannot_pass_it(host, saver):
    thread = host("colour")
    say(pausing.before_tools.copy({"checkpointer": saver}), call("send", to="ann"))
    assert paused_before(thread) == ["tools"]
    assert thread.say(status=409, **GO_ON)["code"] == "not_resumable"
