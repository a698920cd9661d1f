"""A step's `nodes` are those that really wrote it, where LangGraph's own records suggest others."""

import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send, interrupt

from checkpoints.inspector import lineages, steps
from checkpoints.store.reader import Reader
from tests.support.graphs import T
from workflows.models import Workflow


class Log(TypedDict):
    log: Annotated[list, operator.add]


def logs(name):
    return lambda _: {"log": [name]}


def fails(_):
    raise ValueError("No")


def newest_step():
    reader = Reader(Workflow.objects.get())
    return steps.read_step(reader, reader.find())[0]


@pytest.fixture
def half_done(saver):
    """`done` has finished, and `asks` waits beside it."""
    builder = StateGraph(Log).add_node("done", logs("done")).add_node("asks", lambda _: interrupt("Go?"))
    graph = builder.add_edge(START, "done").add_edge(START, "asks").compile(saver)
    graph.invoke({"log": []}, T)
    return graph


def test_a_new_input_discards_the_tasks_before_it(api, half_done):
    assert half_done.invoke({"log": ["again"]}, T)["log"] == ["again", "done"]
    found = api.thread().get("steps/")["results"]
    assert [step["nodes"] for step in found if step["source"] == "input"] == [[], []]


@pytest.mark.parametrize(
    ("values", "as_node", "nodes", "log"), [(None, END, ["done"], ["done"]), ({"log": [1]}, "asks", [], [1])]
)
def test_an_edit_names_only_the_nodes_whose_writes_it_took_over(half_done, values, as_node, nodes, log):
    half_done.update_state(T, values, as_node=as_node)
    assert (newest_step().nodes, half_done.get_state(T).values["log"]) == (nodes, log)


def test_a_snapshot_of_an_unwritten_channel_names_no_further_node(api, saver):
    class Notes(Log):
        notes: Annotated[list, DeltaChannel(lambda value, writes: [*value, *writes])]

    builder = StateGraph(Notes).add_node("first", logs("first")).add_edge(START, "first")
    graph = builder.add_node("note", lambda _: {"notes": 1}).add_edge("first", "note").compile(saver)
    graph.invoke({"log": []}, T)
    graph.invoke(None, list(graph.get_state_history(T))[1].config)  # the fork takes a snapshot
    found = api.thread().get("steps/")["results"]
    assert [(step["source"], step["nodes"]) for step in found[:2]] == [("loop", ["note"]), ("fork", [])]


@pytest.mark.parametrize("goto", ["risky", Send("risky", {})], ids=["edge", "send"])
@pytest.mark.parametrize("handler", ["__error_handler__risky", "__default_error_handler__"])
def test_an_error_handler_makes_the_step_of_the_node_that_failed(saver, goto, handler):
    builder, handling = StateGraph(Log), {"error_handler": logs("handled")}
    if "default" in handler:
        builder.set_node_defaults(**handling).add_node("risky", fails)
    else:
        builder.add_node("risky", fails, **handling)
    graph = builder.add_conditional_edges(START, lambda _: [goto]).compile(saver)
    for _ in range(2):  # only the first run leaves a mark in `versions_seen`
        graph.invoke({"log": []}, T)
        step = newest_step()
        assert (step.nodes, step.makers) == ([handler], handler)


def test_a_send_from_outside_is_named(saver):
    graph = StateGraph(Log).add_node("work", logs("work")).add_edge(START, "work").compile(saver)
    graph.invoke({"log": []}, T)
    assert graph.invoke(Command(goto=Send("work", {})), T)["log"] == ["work", "work"]
    assert newest_step().nodes == ["work"]


def test_a_node_that_has_recovered_is_not_the_failure(saver):
    broken = {"a", "b"}
    builder = StateGraph(Log)
    for name in "ab":
        builder.add_node(name, lambda state, name=name: fails(state) if name in broken else {"log": [name]})
    graph = builder.add_edge(START, "a").add_edge(START, "b").compile(saver)
    for start in ({"log": []}, None):
        with pytest.raises(ValueError, match="No"):
            graph.invoke(start, {**T, "max_concurrency": 1}, durability="sync")
        reader = Reader(Workflow.objects.get())
        assert [each.task.node for each in lineages.failure(reader, reader.find())] == [min(broken)]
        broken.discard("a")
