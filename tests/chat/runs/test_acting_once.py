"""Finished work is kept, what may have run is not repeated unasked, and a request acts once."""

import json
import threading
import time

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langgraph.runtime import Runtime

from chat.models import Run
from chat.turns.closing import MAY_HAVE_RUN, NOT_RUN
from checkpoints.models import CheckpointWrite
from tests.chat.runs.test_external import browser, copy_of  # noqa: F401
from tests.support import pausing
from tests.support.api import Api, eventually
from tests.support.graphs import T
from tests.support.pausing import Caller, act, call, chain, done, faults, send
from workflows.db.connections import with_db_connection

GO_ON = {"continue": True}
APPROVE, REJECT = {"type": "approve"}, {"type": "reject"}
held, release = threading.Event(), threading.Event()


@pytest.fixture(autouse=True)
def _holding():
    held.clear()
    release.clear()
    yield
    release.set()


@with_db_connection
def _ann_is_paid():
    """Whether a result of `send` is stored. A task that fails sooner would cancel that call."""
    return "ann" in done and CheckpointWrite.objects.filter(channel="messages").count() >= 2


def breaks() -> str:
    """Fail, once the call beside this one has finished."""
    eventually(_ann_is_paid)
    time.sleep(0.05)
    return act("breaks")


def hangs() -> str:
    """Wait until the test ends."""
    held.set()
    release.wait(30)
    return act("hangs")


_helpers = {
    "pausing": create_agent(Caller(), [send], interrupt_before=["tools"]),
    "paying": chain(create_agent(Caller(), [send]), lambda state: hangs() and None).compile(),
}


def delegate(to: str) -> str:
    """Run a subagent."""
    return _helpers[to].invoke({"messages": [("user", call("send", to="bob"))]})["messages"][-1].text


agent = create_agent(Caller(), [send, breaks, hangs, delegate])


def stop_while_held(thread, text, ready=lambda: True):
    run_id = thread.post("messages/", {"content": text}, 202)["run_id"]
    assert held.wait(30)
    eventually(ready)
    return thread.post(f"runs/{run_id}/cancel/", status=200)


def pay_beside(thread, other):
    """Leave a step in which `send` has finished and another call has not."""
    text = f"{call('send', to='ann')}\n{call('delegate', to='pausing') if other == 'pauses' else call(other)}"
    faults.append("breaks")
    if other == "hangs":
        return stop_while_held(thread, text, lambda: "did ann" in thread.texts())
    return thread.say(text)


def results(thread):
    return [each["content"] for each in thread.messages() if each["message_type"] == "tool"]


@pytest.mark.parametrize("other", ["breaks", "hangs", "pauses"])
def test_a_finished_call_keeps_its_result_through_a_message_and_a_copy(host_graph, browser, api, other):  # noqa: F811
    thread = host_graph(agent)
    pay_beside(thread, other)
    assert results(thread) == ["did ann"]
    copy = copy_of(browser, api, thread)
    for each in (thread, copy):
        assert each.say("Say 1")["status"] == "succeeded"
        assert results(each) == ["did ann", MAY_HAVE_RUN]
    assert done == ["ann"]


@pytest.mark.parametrize("other", ["breaks", "pauses"])
def test_a_finished_call_is_not_repeated_after_an_edit_of_the_state(host_graph, other):
    thread = host_graph(agent)
    pay_beside(thread, other)
    thread.post("state/", {"values": {}})
    while thread.status == "input_required":
        assert thread.say(**GO_ON)["status"] == "succeeded"
    assert done == ["ann", "breaks" if other == "breaks" else "bob"]
    assert results(thread)[0] == "did ann"


def test_a_stopped_subagent_says_what_it_had_done_and_a_retry_says_what_it_repeats(host_graph):
    thread = host_graph(agent)
    stopped = stop_while_held(thread, call("delegate", to="paying"))
    assert stopped["would_repeat"] == [{"node": "tools", "name": "delegate", "args": {"to": "paying"}}]
    assert thread.say(status=409, **GO_ON)["calls"] == stopped["would_repeat"]
    thread.say("Say 1")
    [result] = results(thread)
    assert (result.startswith(MAY_HAVE_RUN), "send: did bob" in result, done) == (True, True, ["bob"])
    assert "would_repeat" not in thread.get(f"runs/{stopped['run_id']}/")


def test_a_subgraph_node_that_is_given_up_keeps_its_messages(host_graph):
    thread = host_graph(chain(agent))
    pay_beside(thread, "breaks")
    thread.say("Say 1")
    assert (results(thread), done) == (["did ann", MAY_HAVE_RUN], ["ann"])


@pytest.mark.parametrize(("name", "expected"), [("before_tools", NOT_RUN), ("tools", MAY_HAVE_RUN)])
def test_only_a_call_that_never_began_is_described_as_not_run(host, browser, api, name, expected):  # noqa: F811
    thread = host(name)
    thread.say(call("pay", to="ann"))
    assert results(copy_of(browser, api, thread, agent=name)) == [expected]


def test_changing_one_decision_does_not_repeat_the_other_call_unasked(host_graph):
    thread = host_graph(create_agent(Caller(), [send], middleware=[HumanInTheLoopMiddleware({"send": True})]))
    point = thread.say(f"{call('send', to='ann')}\n{call('send', to='bob')}")["head"]
    thread.say(resume={"decisions": [APPROVE, REJECT]})
    change = {"resume": {"decisions": [APPROVE, APPROVE]}, "resume_checkpoint_ts": point}
    refusal = thread.say(status=409, **change)
    assert (refusal["code"], [each["args"] for each in refusal["calls"]]) == ("would_repeat", [{"to": "ann"}])
    assert done == ["ann"]
    thread.say(repeat=True, **change)
    assert sorted(done) == ["ann", "ann", "bob"]


def _reply(state, runtime: Runtime[pausing.Customer]):
    return {"messages": [AIMessage(act(f"reply to {runtime.context.name}"))]}


_charging = chain(lambda state: act("charge") and None, _reply, context_schema=pausing.Customer)


@pytest.mark.parametrize("graph", [_charging, chain(_charging.compile(), context_schema=pausing.Customer)])
def test_regenerating_runs_only_the_node_that_replied_with_its_context(host_graph, graph):
    thread = host_graph(graph)
    thread.say("one", context={"name": "Ada"})
    thread.say("two", context={"name": "Bo"})
    done.clear()
    thread.say(replace_message_id=thread.messages()[1]["message_id"])
    assert (done, thread.texts()) == (["reply to Ada"], ["one", "did reply to Ada"])


def test_regenerating_asks_first_if_the_node_that_replied_also_ran_tools(host_graph):
    hidden = [agent]
    thread = host_graph(chain(lambda state: hidden[0].invoke(state)))
    thread.say(call("send", to="ann"))
    regenerate = {"replace_message_id": thread.messages()[-1]["message_id"]}
    assert [each["name"] for each in thread.say(status=409, **regenerate)["calls"]] == ["send"]
    thread.say(repeat=True, **regenerate)
    assert done == ["ann", "ann"]


def test_a_second_try_again_is_refused(host):
    thread = host("tools")
    faults[:] = ["ann", "ann"]
    path = f"runs/{thread.say(call('send', to='ann'))['run_id']}/retry/"
    assert thread.post(path, status=200, wait="true")["status"] == "failed"
    assert thread.post(path, status=409)["code"] == "run_superseded"


def keyed(thread, key, path, body=None):
    url, headers = f"/api/v1/{thread.path}{path}?wait=true", {"Idempotency-Key": key}
    return thread.api.client.post(url, json.dumps(body or {}), "application/json", headers=headers).json()


def test_a_request_with_an_idempotency_key_acts_once(host):
    thread = host("twice")
    for key, path, body in [
        ("a", "messages/", {"content": "hi"}),
        ("b", "state/", {"values": {}}),
        ("c", "messages/", GO_ON),
        ("d", "messages/", {"resume": True}),
    ]:
        assert keyed(thread, key, path, body) == keyed(thread, key, path, body)
    assert [each["value"] for each in thread.get("messages/")["interrupts"]] == ["two"]
    assert keyed(thread, "d", "messages/", {"resume": False})["code"] == "idempotency_key_reused"
    faults.append("one:True,2")
    retry = f"runs/{thread.say(resume=2)['run_id']}/retry/"
    assert keyed(thread, "e", retry) == keyed(thread, "e", retry)
    assert (done, Run.objects.count()) == (["one:True,2"], 6)


def test_a_copy_gives_up_a_call_that_is_running(host_graph, browser, api):  # noqa: F811
    thread = host_graph(agent)
    thread.post("messages/", {"content": call("hangs")}, 202)
    assert held.wait(30)
    copy = copy_of(browser, api, thread, agent=thread.get()["agent"])
    release.set()
    eventually(lambda: thread.status == "idle")
    assert copy.say(status=409, **GO_ON)["code"] == "not_paused"
    assert (results(copy), copy.status, done) == ([MAY_HAVE_RUN], "idle", ["hangs"])


def test_a_copy_of_a_failed_run_has_failed_with_its_error(host, browser, api):  # noqa: F811
    thread = host("tools")
    faults.append("ann")
    error = thread.say(call("send", to="ann"))["error"]
    copy = copy_of(browser, api, thread, agent="tools")
    run = Run.objects.get(workflow=copy.id)
    assert (copy.status, run.error) == ("failed", error)
    assert copy.post(f"runs/{run.pk}/retry/", status=200, wait="true")["status"] == "succeeded"


def test_regenerating_asks_first_if_only_the_whole_turn_can_run_again(host_graph, saver):
    graph = chain(lambda state: act("charge") and None, lambda state: {"messages": [AIMessage("Charged.")]})
    thread = host_graph(graph)
    graph.compile(saver).invoke({"messages": ["Pay"]}, T, durability="exit")
    regenerate = {"replace_message_id": thread.messages()[-1]["message_id"]}
    assert [each["name"] for each in thread.say(status=409, **regenerate)["calls"]] == ["the whole turn"]
    thread.say(repeat=True, **regenerate)
    assert done == ["charge", "charge"]


def test_a_stopped_step_is_continued_only_if_the_request_accepts_the_repeat(host_graph):
    thread = host_graph(chain(lambda state: hangs() and None))
    stop_while_held(thread, "Go")
    release.set()
    for body in (GO_ON, {**GO_ON, "content": "More"}):
        assert thread.say(status=409, **body)["code"] == "would_repeat"
    assert thread.say(repeat=True, **GO_ON)["status"] == "succeeded"


def test_only_the_owners_copy_runs_with_the_originals_context(host_graph, client, api, django_user_model):
    thread = host_graph(chain(lambda state, config: act(config["configurable"].get("plan", "none")) and None))
    thread.say("one", context={"plan": "gold"})
    reader = Api(django_user_model.objects.create_user("bo"))
    api.call("POST", "shares/", {"user": "bo"}, 201)
    for each in (api, reader):
        client.force_login(each.user)
        copy_of(client, each, thread, agent=thread.get()["agent"]).say("two")
    assert done == ["gold", "gold", "none"]


def test_a_turns_configurable_wins_over_the_context_that_is_remembered(host_graph):
    thread = host_graph(chain(lambda state, config: act(config["configurable"]["model"]) and None))
    thread.say("one", context={"model": "a"})
    thread.say("two", config={"configurable": {"model": "b"}})
    thread.say("three")
    assert done == ["a", "b", "b"]


def test_an_edit_that_a_subgraph_under_way_would_undo_is_refused(host_graph):
    inner = chain(lambda state: act("pay") and None, lambda state: act("mail") and None)
    thread = host_graph(chain(inner.compile()))
    faults.append("mail")
    head = thread.say("Go")["head"]
    edit = {"messages": [{"role": "user", "content": "Stop", "id": thread.messages()[0]["message_id"]}]}
    assert "checkpoint_ns" in thread.post("state/", {"values": edit}, 409)["detail"]
    assert thread.get("messages/")["head"] == head
