import pytest

from checkpoints.models import CheckpointHeader
from tests.support import pausing
from tests.support.api import eventually
from tests.support.graphs import say
from tests.support.pausing import call, done, faults
from workflows.db.connections import borrowing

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


@pytest.mark.parametrize(
    "agent", ["beside_breakpoint", "nested_beside_breakpoint", "beside_hidden_breakpoint"]
)
def test_no_answer_gets_another_task_past_its_breakpoint(host, agent):
    thread = host(agent)
    thread.say("hi")
    faults.append("a:yes")
    thread.post(f"runs/{thread.say('yes')['run_id']}/retry/", status=200, wait="true")
    [old] = thread.get("messages/")["answers"]
    thread.say("no", interrupt_id=old["interrupt_id"], resume_checkpoint_ts=old["thread_ts"])
    assert (done, len(paused_before(thread)), thread.status) == (
        ["draft", "a:yes", "a:no"],
        1,
        "input_required",
    )
    thread.say(**GO_ON)
    assert (done[3:], thread.status) == (["send"], "idle")


def test_try_again_does_not_get_another_task_past_its_breakpoint(host, monkeypatch):
    waiting = CheckpointHeader.objects.exclude(lineage=0)

    @borrowing
    def fail_at_the_breakpoint(state):
        eventually(lambda: waiting.count() == 3)
        pausing.act("a")

    graph = pausing.side_by_side(a=fail_at_the_breakpoint, b=pausing.before_tools)
    monkeypatch.setattr(pausing, "fails_beside", graph, raising=False)
    thread = host("fails_beside")
    faults.append("a")
    thread.post(f"runs/{thread.say(call('send', to='ann'))['run_id']}/retry/", status=200, wait="true")
    assert (done, paused_before(thread)) == (["a"], ["b"])


def test_an_interrupt_stays_answered_when_its_subgraph_then_comes_to_a_breakpoint(host):
    thread = host("asks_then_pauses")
    thread.say("hi")
    thread.say("yes")
    page = thread.get("messages/")
    assert (page["interrupts"], len(page["answers"]), page["paused_before"]) == ([], 1, ["n0"])
    thread.say(**GO_ON)
    assert (done, thread.status) == (["a:yes", "send"], "idle")


def test_a_subgraph_that_failed_once_can_be_continued_from_its_next_breakpoint(host):
    thread = host("pauses_twice")
    thread.say("hi")
    faults.append("draft")
    thread.post(f"runs/{thread.say(**GO_ON)['run_id']}/retry/", status=200, wait="true")
    assert (done, paused_before(thread)) == (["draft"], ["n0"])
    thread.say(**GO_ON)
    assert done == ["draft", "send"]


def test_a_message_does_not_run_a_call_that_another_message_already_follows(host):
    thread = host("noted_before_tools")
    thread.say(call("send", to="ann"))
    thread.say("no")
    assert (done, "not run" in " ".join(thread.texts())) == ([], True)
    thread.say(call("send", to="bob"), replace_message_id=thread.messages()[0]["message_id"])
    thread.post("state/", {"values": {"messages": [{"role": "user", "content": "wait"}]}})
    thread.say("no")
    assert done == []


def test_continue_never_runs_the_call_that_waits_on_another_branch(host):
    thread = host("remembering_before_tools")
    older = thread.say(call("send", to="ann"))["head"]
    first = thread.messages()[0]["message_id"]
    thread.say(call("send", to="bob"), replace_message_id=first)
    thread.say(resume_checkpoint_ts=older, **GO_ON)
    assert done == ["ann"]
    thread.say(call("send", to="cy"))
    thread.say(resume_checkpoint_ts=older, **GO_ON)  # the step again, as a branch
    assert (done, paused_before(thread)) == (["ann"], ["n0"])
    thread.say(**GO_ON)
    assert done == ["ann", "ann"]


def test_an_outside_agents_breakpoint_shows_and_another_graph_cannot_pass_it(host, saver):
    thread = host("colour")
    say(pausing.before_tools.copy({"checkpointer": saver}), call("send", to="ann"))
    assert paused_before(thread) == ["tools"]
    assert thread.say(status=409, **GO_ON)["code"] == "not_resumable"
