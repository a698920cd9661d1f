"""Turns and edits leave a graph's state, and what is due in it, as its author would expect."""

import operator
import re
from typing import Annotated, TypedDict

import pytest
from django.core import mail
from langchain_core.messages import AIMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

from chat.engine.edits import Edit, edit_state
from chat.engine.spec import RunSpec
from chat.live.mail import wait_until_sent
from tests.support import pausing
from tests.support.graphs import T, say
from tests.support.pausing import act, call, chain, done, faults
from workflows.models import Workflow

GO_ON = {"continue": True}


class Noted(MessagesState):
    note: str
    total: Annotated[int, operator.add]


def latest(thread):
    return thread.get("trace/", thread="latest")["channel_values"]


def doing(name, **update):
    return lambda state: act(name) and update


def graph_of(*names, **nodes):
    graph = StateGraph(Noted)
    for name, node in ({name: doing(name) for name in names} | nodes).items():
        graph.add_node(name, node, defer=name == "deferred")
    return graph


def sending():
    graph = graph_of("last", worker=doing("worker", total=1)).add_edge("worker", "last")
    return graph.add_conditional_edges(START, lambda state: [Send("worker", n) for n in range(2)])


SHAPES = {
    "after Sends": (sending(), "last", ["worker", "worker", "last"]),
    "before Sends": (sending(), "worker", ["worker", "worker", "last"]),
    "goto": (graph_of("last", a=lambda state: Command(goto="last")).add_edge(START, "a"), "last", ["last"]),
    "parallel": (
        graph_of("a", "b", "last").add_edge(START, "a").add_edge(START, "b").add_edge(["a", "b"], "last"),
        "last",
        ["a", "b", "last"],
    ),
    "beside a deferred node": (
        graph_of("a", "b", "deferred").add_edge(START, "a").add_edge("a", "b").add_edge("a", "deferred"),
        "b",
        ["a", "b", "deferred"],
    ),
    "before a deferred node": (
        graph_of("a", "deferred").add_edge(START, "a").add_edge("a", "deferred"),
        "deferred",
        ["a", "deferred"],
    ),
}


@pytest.mark.parametrize(("graph", "node", "log"), SHAPES.values(), ids=SHAPES)
def test_after_an_edit_what_was_due_is_still_due(host_graph, graph, node, log):
    thread = host_graph(graph.compile(interrupt_before=[node]))
    thread.say("hi")
    for note in ("one", "two"):
        thread.post("state/", {"values": {"note": note}})
    assert thread.get("messages/")["paused_before"] == [node]
    thread.say(**GO_ON)
    assert (sorted(done), thread.status) == (sorted(log), "idle")
    assert (latest(thread)["note"], latest(thread).get("total", 0)) == ("two", log.count("worker"))


def test_an_edit_after_a_tool_step_leaves_the_model_due(host):
    thread = host("tools")
    after_tools = thread.checkpoint(thread.say(call("send", to="ann"))["head"])["parent_ts"]
    thread.post("state/", {"values": {}, "resume_checkpoint_ts": after_tools})
    thread.say(**GO_ON)
    assert (done, thread.texts()[-1]) == (["ann"], "Finished: did ann")


class Trip(BaseModel):
    city: str
    nights: int


class Booking(MessagesState):
    trip: Trip


def test_an_edit_keeps_types_and_the_other_messages(host_graph):
    usage = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
    graph = chain(
        lambda state: {
            "trip": Trip(city="Oslo", nights=1),
            "messages": [AIMessage("ok", usage_metadata=usage)],
        },
        lambda state: act(f"{state['trip'].nights} {state['messages'][0].text}") and None,
        state=Booking,
    )
    thread = host_graph(graph.compile(interrupt_before=["n1"]))
    thread.say("hi")
    values = latest(thread)
    values["trip"]["nights"], values["messages"][0]["content"] = 2, "hello"
    workflow = Workflow.objects.get()
    edit_state(
        workflow,
        RunSpec(workflow.agent),
        Edit({name: values[name] for name in ("trip", "messages")}, replace=True),
    )
    thread.say(**GO_ON)
    assert (done, latest(thread)["messages"][1]["usage_metadata"]) == (["2 hello"], usage)
    thread.post("state/", {"values": {"trip": {"city": "Oslo", "nights": "many"}}}, 400)


def test_the_state_of_a_subgraph_is_edited_and_run_on(host_graph):
    inner = chain(doing("set", note="bad"), lambda state: act(state["note"]) and None, state=Noted).compile()
    thread = host_graph(chain(doing("first"), inner, state=Noted))
    faults.append("bad")
    assert thread.say("hi")["status"] == "failed"
    namespace = Workflow.objects.get().headers.exclude(lineage=0).first().checkpoint_ns
    thread.post("state/", {"values": {"note": "good"}, "checkpoint_ns": namespace})
    assert thread.say(**GO_ON)["status"] == "succeeded"
    assert done == ["first", "set", "good"]


def _redacting(old, new):
    merged = add_messages(old, new)
    return [each.model_copy(update={"content": re.sub(r"\d{16}", "****", each.text)}) for each in merged]


class Redacted(TypedDict):
    messages: Annotated[list, _redacting]


def test_a_message_goes_through_the_graphs_reducer(host_graph):
    thread = host_graph(chain(lambda state: act(state["messages"][-1].text) and None, state=Redacted))
    thread.say("card 4111111111111111")
    assert done == thread.texts() == ["card ****"]
    assert "4111" not in str(thread.get("checkpoints/"))


def test_a_join_waits_across_turns_and_versions_only_rise(host_graph, saver):
    graph = graph_of("a", "b", "joined").add_edge(["a", "b"], "joined")
    thread = host_graph(graph.add_conditional_edges(START, lambda state: state["messages"][-1].text))
    for text in "aba":
        thread.say(text)
    assert done == ["a", "b", "joined", "a"]
    versions = [each.checkpoint["channel_versions"].get("messages") for each in saver.list(T)]
    versions = [each for each in reversed(versions) if each]
    assert (versions, len(set(versions))) == (sorted(versions), 3)


def test_an_answer_is_changed_in_a_node_that_has_a_join_but_was_reached_by_an_edge(host_graph):
    graph = graph_of("a", "b", ask=lambda state: act(interrupt("?")) and None)
    thread = host_graph(graph.add_edge(START, "ask").add_edge(["a", "b"], "ask"))
    point = thread.say("hi")["head"]
    thread.say("red")
    thread.say(resume="blue", resume_checkpoint_ts=point)
    assert done == ["red", "blue"]


def test_a_subgraph_remembers_only_its_own_branch(host_graph):
    class Memory(MessagesState):
        heard: Annotated[list, operator.add]

    def listen(state: Memory):
        act([*state["heard"], state["messages"][-1].text])
        return {"heard": [state["messages"][-1].text]}

    thread = host_graph(chain(chain(listen, state=Memory).compile(checkpointer=True)))
    thread.say("one")
    thread.say("two")
    thread.say("three", replace_message_id=thread.message("two")["message_id"])
    assert done == [["one"], ["one", "two"], ["one", "three"]]


def test_new_code_without_the_node_refuses_to_go_on_and_takes_a_message(host_graph, settings):
    thread = host_graph(graph_of("old").add_edge(START, "old"))
    faults.append("old")
    thread.post("state/", {"values": {"note": "dropped by the new code"}})
    failed = thread.say("hi")
    settings.THREADFOLD_AGENTS = "new=tests.support.pausing:colour"
    refusal = thread.hosted_by("new").post(f"runs/{failed['run_id']}/retry/", status=409)
    assert (refusal["code"], "'old'" in refusal["detail"]) == ("not_resumable", True)
    thread.say("again")
    thread.say("red")
    assert (done, latest(thread)["note"]) == (["colour:red"], "dropped by the new code")


def test_a_deepagents_thread_goes_on_with_a_built_in_agent(api, saver):
    say(pausing.deep.copy({"checkpointer": saver}), "hi")
    thread = api.thread().hosted_by()
    thread.say("Say 1")
    assert thread.texts() == ["hi", "Finished: hi", "Say 1", "1"]


def test_an_outside_run_that_recovers_through_an_error_handler_sends_no_mail(api, saver, user):
    user.email = "ada@example.com"
    user.save()
    thread = api.create(thread_id="t", notify=True)
    graph = StateGraph(Noted).add_node(
        "a", lambda state: 1 / 0, error_handler=doing("handler", note="mended")
    )
    say(graph.add_edge(START, "a").compile(saver), "hi", durability="sync")
    wait_until_sent()
    assert (thread.status, mail.outbox) == ("idle", [])
    with pytest.raises(ZeroDivisionError):
        say(chain(lambda state: 1 / 0).compile(saver), "hi", durability="sync")
    wait_until_sent()
    assert len(mail.outbox) == 1


def test_a_workflow_remembers_its_config_context_and_metadata(host_graph):
    def note(state, config):
        act((config["configurable"]["model"], config["configurable"]["name"], config["metadata"]["team"]))

    thread = host_graph(chain(note))
    thread.say(
        "a", config={"configurable": {"model": "small"}}, context={"name": "Ada"}, metadata={"team": "x"}
    )
    thread.say("b", context={"name": "Bo"})
    thread.say("c")
    assert done == [("small", "Ada", "x"), ("small", "Bo", "x"), ("small", "Bo", "x")]


def test_a_graph_without_messages_takes_input_and_shows_its_own_delta_channel(host_graph):
    class Counted(TypedDict):
        total: Annotated[int, DeltaChannel(lambda total, more: total + sum(more))]

    thread = host_graph(chain(lambda state: {"total": 1}, state=Counted))
    assert list(thread.say("hi", 400)["fields"]) == ["content"]
    for _ in range(2):
        assert thread.say(input={"total": 10})["status"] == "succeeded"
    assert thread.get("trace/", thread="latest")["derived_values"] == {"total": 22}
