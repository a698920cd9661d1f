"""Each test fails when LangGraph changes an internal that `checkpoints.internals` relies on."""

import operator
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langgraph._internal import _constants
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send, StateUpdate, interrupt

from checkpoints.internals import graphs, names
from tests.support.graphs import DeltaState, T, say
from tests.support.pausing import Caller, chain


class Log(TypedDict):
    log: Annotated[list, operator.add]


def builder(**nodes):
    graph = StateGraph(Log)
    for name, node in nodes.items():
        graph.add_node(name, node)
    return graph


def nothing(state):
    return None


def step_of(state):
    return names.StepAddress("", state.config["configurable"]["checkpoint_id"], state.metadata["step"] + 1)


def test_the_names_of_its_constants():
    ours = (names.NO_TASK, names.NO_WRITES, names.HANDLED_ERROR, graphs.RESUMING)
    theirs = ("NULL_TASK_ID", "NO_WRITES", "ERROR_SOURCE_NODE", "CONFIG_KEY_RESUMING")
    assert ours == tuple(getattr(_constants, name) for name in theirs)


def test_the_ids_and_paths_of_tasks_and_interrupts(saver):
    graph = builder(a=nothing, b=nothing, joined=lambda state: interrupt("?"), sent=lambda n: interrupt(n))
    graph.add_edge(START, "a").add_edge(START, "b").add_edge(["a", "b"], "joined")
    graph = graph.add_conditional_edges("a", lambda state: [Send("sent", 1)]).compile(saver)
    graph.invoke({"log": []}, T)
    state = graph.get_state(T)
    tasks, step = {task.name: task for task in state.tasks}, step_of(state)
    assert tasks["joined"].id == step.edge_task_id("joined", [f"{names.JOIN}a+b:joined"])
    assert tasks["sent"].id == step.send_task_id("sent", 0)
    assert tasks["sent"].interrupts[0].id == names.interrupt_id(f"sent:{tasks['sent'].id}", 0)
    assert [channel for channel in graph.channels if not names.is_control(channel)] == ["log"]


def test_the_paths_that_are_stored_with_writes():
    paths = []

    class Recording(InMemorySaver):
        def put_writes(self, config, writes, task_id, task_path=""):
            paths.append(names.read_path(task_path))

    graph = builder(sent=nothing).add_conditional_edges(START, lambda state: [Send("sent", 1)])
    graph.compile(Recording()).invoke({"log": []}, T, durability="sync")
    assert paths == [(START, None, False), ("", 0, False)]


def test_the_id_of_an_error_handler():
    graph = StateGraph(Log).add_node("a", lambda state: 1 / 0, error_handler=lambda state: interrupt("?"))
    graph = graph.add_edge(START, "a").compile(saver := InMemorySaver())
    graph.invoke({"log": []}, T)
    writes = {channel: task_id for task_id, channel, _ in saver.get_tuple(T).pending_writes}
    ids = step_of(graph.get_state(T)).handler_task_ids("a", writes[names.HANDLED_ERROR])
    assert writes["__interrupt__"] == ids["__error_handler__a"]


def test_the_metadata_that_lists_delta_channels():
    graph = chain(nothing, state=DeltaState).compile(InMemorySaver())
    say(graph, "hi")
    assert "messages" in graph.get_state(T).metadata[names.DELTA_COUNTERS]


@pytest.fixture
def paused():
    graph = builder(a=nothing).add_edge(START, "a").compile(interrupt_before=["a"])
    bound = graphs.with_saver(graph, InMemorySaver())
    bound.invoke({"log": []}, T)
    assert graph.checkpointer is None
    return bound


def test_an_update_without_nodes_leaves_due_what_was_due(paused):
    before = paused.get_state(T)
    graphs.without_nodes(paused).update_state(T, None, END)
    after = paused.get_state(T)
    assert (after.parent_config, after.next) == (before.config, ("a",))


def test_a_writing_node_writes_what_it_is_given(paused):
    writes = [("log", ["x"]), (f"{names.EDGE}a", None)]
    graphs.with_writing_node(paused, "w").bulk_update_state(T, [[StateUpdate(writes, "w")]])
    assert (paused.get_state(T).values, paused.get_state(T).next) == ({"log": ["x"]}, ("a",))


def test_finding_subgraphs_and_the_model_of_an_agent():
    agent = create_agent(Caller(), [])
    outer = chain(chain(agent).compile(), nothing).compile()
    assert graphs.subgraph_at(outer, "n0:1|n0:2").nodes.keys() == agent.nodes.keys()
    assert graphs.subgraph_at(outer, "n1:1") is None
    assert [graphs.is_subgraph_node(outer, node) for node in ("n0", "n1")] == [True, False]
    assert graphs.is_create_agent_model(agent, "model")
    assert not graphs.is_create_agent_model(
        builder(model=nothing).add_edge(START, "model").compile(), "model"
    )
