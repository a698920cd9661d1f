import threading

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage

from chat.engine import dispatch, lifecycle, restart
from chat.models import Run
from checkpoints.models import CheckpointHeader, CheckpointWrite
from tests.support import pausing
from tests.support.api import eventually
from tests.support.graphs import say
from tests.support.pausing import call, done, faults
from workflows.db.connections import with_db_connection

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


def test_a_message_at_a_breakpoint_is_a_new_turn(host):
    thread = host("stepwise")
    thread.say("hi")
    thread.say("No, do not")
    assert (done, paused_before(thread)) == (["draft", "draft"], ["n1"])


def test_a_message_with_continue_is_refused_while_a_call_waits(host):
    thread = host("before_tools")
    thread.say(call("send", to="ann"))
    assert (thread.say("go", 409, **GO_ON)["code"], done) == ("not_paused", [])


def test_a_message_with_continue_joins_the_state_and_the_graph_goes_on(host):
    thread = host("stepwise")
    thread.say("hi")
    faults.append("saw shorter")
    failed = thread.say("shorter", **GO_ON)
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


def test_try_again_does_not_get_another_task_past_its_breakpoint(host_graph):
    waiting = CheckpointHeader.objects.exclude(lineage=0)
    results = CheckpointWrite.objects.exclude(lineage=0).filter(channel="messages")

    @with_db_connection
    def fail_at_the_breakpoint(state):
        eventually(lambda: waiting.count() >= 3 and results.count() == 2)  # a retry adds a checkpoint
        pausing.act("a")

    thread = host_graph(pausing.side_by_side(a=fail_at_the_breakpoint, b=pausing.before_tools))
    faults.append("a")
    thread.post(f"runs/{thread.say(call('send', to='ann'))['run_id']}/retry/", status=200, wait="true")
    assert (done, paused_before(thread)) == (["a"], ["b"])


def _doing(name):
    return lambda state: {"messages": [AIMessage(pausing.act(name))]}


def _drafts_and_sends(place, **breakpoint):
    """An agent whose only breakpoint is between `draft` and `send`."""
    inner = {"graph": pausing.chain(_doing("draft"), _doing("send")).compile(**breakpoint)}

    def post() -> str:
        """LangGraph cannot find a graph that is called like this."""
        return inner["graph"].invoke({"messages": []})["messages"][-1].text

    return {
        "top": inner["graph"],
        "node": pausing.chain(inner["graph"]),
        "function": pausing.chain(lambda state: inner["graph"].invoke(state)),
        "tool": create_agent(pausing.Caller(), [post]),
    }[place]


def cut_short(thread, how):
    """Make the last run one that was stopped, or whose process died, just before it could end."""
    run = Run.objects.order_by("created_at").last()
    Run.objects.filter(pk=run.pk).update(status="running", paused=False)
    if how == "stop":
        thread.post(f"runs/{run.pk}/cancel/", status=200)
    else:
        restart.take_over(run)
        dispatch.sweep()
    if lifecycle.wait(Run.objects.get(pk=run.pk)).status != "succeeded":
        assert thread.post(f"runs/{run.pk}/retry/", status=200, wait="true")["status"] == "succeeded"


@pytest.mark.parametrize("place", ["top", "node", "function", "tool"])
@pytest.mark.parametrize("breakpoint", [{"interrupt_before": ["n1"]}, {"interrupt_after": ["n0"]}])
def test_neither_try_again_nor_a_restart_passes_a_breakpoint(host_graph, place, breakpoint):
    thread = host_graph(_drafts_and_sends(place, **breakpoint))
    thread.say(call("post"))
    for how in ("death", "stop", "death"):
        cut_short(thread, how)
        assert (done, len(paused_before(thread)), thread.status) == (["draft"], 1, "input_required")
    thread.say(**GO_ON)
    assert (done, thread.status) == (["draft", "send"], "idle")
    assert thread.get("steps/")["results"]


@pytest.mark.parametrize("how", ["stop", "death"])
def test_continue_is_no_leave_for_the_next_breakpoint_of_a_subgraph(host, how):
    thread = host("pauses_twice")
    thread.say("hi")
    thread.say(**GO_ON)
    cut_short(thread, how)
    assert (done, paused_before(thread)) == (["draft"], ["n0"])


def test_a_subgraph_whose_last_step_cannot_be_replayed_waits_for_a_person(host_graph):
    thread = host_graph(_drafts_and_sends("function", interrupt_after=["n0"]))
    thread.say("hi")
    CheckpointWrite.objects.exclude(lineage=0).delete()  # a stop can come between a checkpoint and these
    cut_short(thread, "stop")
    assert (done, paused_before(thread)) == (["draft"], ["n0"])
    thread.say(**GO_ON)
    assert done == ["draft", "send"]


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


def test_an_outside_agents_step_that_has_begun_is_no_pause(api, saver):
    seen, release = [], threading.Event()

    def slow(state):
        release.wait(30)

    graph = pausing.side_by_side(quick=_doing("quick"), slow=slow)
    for name, outer in [("flat", graph), ("nested", pausing.chain(graph.compile()))]:
        release.clear()
        written = CheckpointWrite.objects.filter(workflow__thread_id=name, channel="messages")
        config = {"configurable": {"thread_id": name}}
        running = threading.Thread(
            target=say, args=[outer.compile(saver), "hi", config], kwargs={"durability": "sync"}
        )
        running.start()
        # The input of each graph, and the result of `quick`.
        eventually(lambda: written.count() == (2 if name == "flat" else 3))  # noqa: B023
        seen.append(paused_before(api.thread(name)))
        release.set()
        running.join()
    assert seen == [[], []]


def test_an_outside_agents_subgraph_at_a_breakpoint_shows_beside_a_finished_task(api, saver):
    say(pausing.side_by_side(a=_doing("a"), b=pausing.before_tools).compile(saver), call("send", to="ann"))
    assert paused_before(api.thread()) == ["b"]
