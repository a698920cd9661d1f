"""Threads and their states."""

import pytest
from langgraph.graph import START, StateGraph
from langgraph_sdk.errors import BadRequestError, ConflictError, NotFoundError

from tests.chat.sdk.conftest import said, texts
from tests.support.packing import pack_everything
from workflows.models import Workflow

pytestmark = pytest.mark.postgres


def test_create_update_and_delete(sdk):
    made = sdk.threads.create(thread_id="t 1", metadata={"team": "red"})
    assert (made["thread_id"], made["status"], made["metadata"]) == ("t 1", "idle", {"team": "red"})
    assert sdk.threads.get_state("t 1")["values"] == {}
    assert sdk.threads.get_history("t 1") == []
    with pytest.raises(ConflictError):
        sdk.threads.create(thread_id="t 1")
    assert sdk.threads.create(thread_id="t 1", metadata={"x": 1}, if_exists="do_nothing") == made
    assert sdk.threads.update("t 1", metadata={"size": 2})["metadata"] == {"team": "red", "size": 2}
    sdk.threads.delete("t 1")
    with pytest.raises(NotFoundError):
        sdk.threads.get("t 1")


def test_a_state_needs_a_graph_to_be_written(sdk, thread):
    with pytest.raises(BadRequestError, match="graph_id"):
        sdk.threads.update_state(thread, said("hi"))
    seeded = sdk.threads.create(graph_id="echo")["thread_id"]
    sdk.threads.update_state(seeded, said("hi"), as_node="reply")
    assert texts(sdk.runs.wait(seeded, "echo", input=said("more"))) == ["hi", "more", "You said more"]


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ({}, "cba"),
        ({"metadata": {"graph_id": "approval"}}, "b"),
        ({"metadata": {"tags": ["x"], "owner": {"size": 1}}}, "a"),
        ({"metadata": {"0": "zero"}}, "c"),
        ({"metadata": {"password": "hunter2"}}, ""),
        ({"status": "interrupted"}, "b"),
        ({"ids": ["a", "c", "z"]}, "ca"),
        ({"values": {"log": ["b"]}}, "a"),
        ({"limit": 1, "offset": 1}, "b"),
        ({"sort_by": "thread_id", "sort_order": "asc"}, "abc"),
    ],
)
def test_search(sdk, search, expected):
    sdk.threads.create(thread_id="a", metadata={"tags": ["x", "y"], "owner": {"size": 1, "age": 2}})
    sdk.runs.wait("a", "steps", input={"log": []})
    sdk.runs.wait("b", "approval", input=said("Pay"), if_not_exists="create")
    sdk.threads.create(thread_id="c", metadata={"0": "zero", "password": "hunter2"})
    assert "".join(each["thread_id"] for each in sdk.threads.search(**search)) == expected
    if search.keys() <= {"metadata", "status", "values"}:
        assert sdk.threads.count(**search) == len(expected)


def test_a_search_leaves_a_thread_packed_and_reads_values_only_if_asked(sdk, thread, monkeypatch):
    sdk.runs.wait(thread, "echo", input=said("hi"))
    pack_everything()
    assert texts(sdk.threads.search()[0]["values"]) == ["hi", "You said hi"]
    assert Workflow.objects.get().packed
    monkeypatch.delattr("chat.sdk.threads.summary")
    assert sdk.threads.search(select=["thread_id", "status"]) == [{"thread_id": thread, "status": "idle"}]


def test_history_and_states_at_checkpoints(sdk, thread):
    sdk.runs.wait(thread, "steps", input={"log": []})
    history = sdk.threads.get_history(thread)
    assert [each["next"] for each in history] == [[], ["c"], ["b"], ["a"], ["__start__"]]
    assert [each["parent_checkpoint"] for each in history] == [
        *(each["checkpoint"] for each in history[1:]),
        None,
    ]
    middle = history[2]
    assert sdk.threads.get_state(thread, middle["checkpoint"])["values"] == {"log": ["a"]}
    checkpoint_id = middle["checkpoint"]["checkpoint_id"]
    assert sdk.threads.get_state(thread, checkpoint_id=checkpoint_id, select=["values.log", "next"]) == {
        "values": {"log": ["a"]},
        "next": ["b"],
    }
    assert sdk.threads.get_history(thread, before=checkpoint_id, limit=1) == [history[3]]
    assert sdk.threads.get_history(thread, metadata={"step": 1}) == [middle]
    with pytest.raises(NotFoundError):
        sdk.threads.get_state(thread, checkpoint_id="nowhere")

    forked = sdk.threads.update_state(thread, {"log": ["!"]}, checkpoint_id=checkpoint_id, as_node="b")
    assert sdk.runs.wait(thread, "steps", checkpoint=forked["checkpoint"]) == {"log": ["a", "!", "c"]}


def test_a_subgraphs_state(sdk, thread):
    sdk.runs.wait(thread, "nested", input=said("Pay"))
    [task] = sdk.threads.get_state(thread)["tasks"]
    inner = sdk.threads.get_state(thread, subgraphs=True)["tasks"][0]["state"]
    assert inner["next"] == ["ask"]
    assert sdk.threads.get_state(thread, task["checkpoint"])["checkpoint"] == inner["checkpoint"]
    assert sdk.threads.get_history(thread, checkpoint=task["checkpoint"])[0]["next"] == ["ask"]


def test_a_copy_has_the_history_and_goes_its_own_way(sdk):
    thread = sdk.threads.create(metadata={"team": "red"})["thread_id"]
    sdk.runs.wait(thread, "echo", input=said("one"))
    copy = sdk.threads.copy(thread)
    assert copy["metadata"] == sdk.threads.get(thread)["metadata"]
    assert len(sdk.threads.get_history(copy["thread_id"])) == len(sdk.threads.get_history(thread))
    assert texts(sdk.runs.wait(copy["thread_id"], "echo", input=said("two")))[::2] == ["one", "two"]
    assert len(sdk.threads.get(thread)["values"]["messages"]) == 2


def test_a_thread_of_an_outside_agent_is_read_without_its_graph(sdk, saver):
    graph = StateGraph(dict).add_node("count", lambda state: {"total": 3}).add_edge(START, "count")
    graph.compile(saver, interrupt_before=["count"]).invoke(
        {"total": 1}, {"configurable": {"thread_id": "out"}}
    )
    state = sdk.threads.get_state("out")
    assert (state["values"], state["next"]) == ({"__root__": {"total": 1}}, ["count"])
    assert [each["values"] for each in sdk.threads.search()] == [state["values"]]
    assert sdk.threads.get_history("out")[0] == state
    with pytest.raises(ConflictError):
        sdk.runs.create("out", "echo", input=said("hi"))
