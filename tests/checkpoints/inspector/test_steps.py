import operator
from typing import Annotated, Any, TypedDict

import pytest
from deepagents import create_deep_agent
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Overwrite, Send

from checkpoints.api import checkpoints as checkpoint_routes
from checkpoints.execution.tasks import tasks_from
from checkpoints.inspector import states
from checkpoints.inspector import steps as model
from checkpoints.models import CheckpointBlob
from checkpoints.store.reader import Reader
from tests.support.api import said, set_flag
from tests.support.graphs import (
    DeltaState,
    Scripted,
    T,
    add_batches,
    approval,
    at,
    calls,
    delta_echo,
    echo,
    say,
)
from workflows.flags import Flag
from workflows.models import Workflow


class Trip(TypedDict, total=False):
    budget: int
    hotel: Any
    booking: dict
    log: Annotated[list, operator.add]


def chain(state, **nodes):
    return StateGraph(state).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))


def steps(thread, **query):
    """Oldest first."""
    return thread.get("steps/", **query)["results"][::-1]


def detail(thread, step, **query):
    return thread.get("steps/by_thread_ts/", thread_ts=step["thread_ts"], **query)


def differences(thread, step):
    return [(each["path"], each["old"], each["new"]) for each in detail(thread, step)["differences"]]


@pytest.mark.parametrize("incremental", [True, False])
def test_a_step_names_the_node_that_made_it_and_both_values(api, saver, incremental):
    set_flag(Flag.INCREMENTAL, incremental)
    chain(
        Trip,
        quote=lambda _: {"budget": 900},
        discount=lambda _: {"budget": 750, "hotel": None},
        approve=lambda _: {"booking": {"status": "approved", "by": "ada"}, "budget": 750},
    ).compile(saver).invoke({"hotel": "Ritz", "booking": {"by": "ada", "status": "draft"}}, T)
    thread = api.thread()
    found = steps(thread)
    assert [(s["step"], s["source"], s["nodes"], sorted(s["changes"])) for s in found] == [
        (-1, "input", [], []),
        (0, "loop", ["__start__"], ["booking", "hotel"]),
        (1, "loop", ["quote"], ["budget"]),
        (2, "loop", ["discount"], ["budget", "hotel"]),
        (3, "loop", ["approve"], ["booking"]),
    ]
    assert found[1]["created_at"] < found[2]["created_at"]
    assert differences(thread, found[3]) == [(["budget"], 900, 750), (["hotel"], "Ritz", None)]
    assert differences(thread, found[4]) == [(["booking", "status"], "draft", "approved")]
    assert detail(thread, found[2])["state"].keys() == {"budget", "hotel", "booking"}
    assert steps(thread, channel="budget") == found[2:4]
    assert steps(thread, channel="branch:to:quote") == steps(thread, channel="nothing") == []


def test_a_rewritten_message_is_shown_alone(api, saver):
    messages = [HumanMessage(f"Message {n}", id=str(n)) for n in range(80)]
    graph = chain(MessagesState, redact=lambda _: {"messages": [HumanMessage("[removed]", id="3")]})
    graph.compile(saver).invoke({"messages": messages}, T)
    thread = api.thread()
    assert differences(thread, steps(thread)[-1]) == [(["messages", 3, "content"], "Message 3", "[removed]")]


def test_a_deep_agent_changes_files_and_runs_a_subagent(api, new_saver):
    replies = [
        calls(("write_file", {"file_path": "/a.md", "content": "one\ntwo\nthree"})),
        calls(("edit_file", {"file_path": "/a.md", "old_string": "two", "new_string": "2"})),
        calls(("task", {"description": "Check it", "subagent_type": "general-purpose"})),
        AIMessage("Checked."),
    ]
    graph = create_deep_agent(Scripted(replies=replies), checkpointer=new_saver())
    real = say(graph, "Write")
    thread = api.thread()
    written, edited = steps(thread, channel="files")  # the subagent returns the files as they were
    assert written["nodes"] == edited["nodes"] == ["tools"]
    assert sorted(edited["changes"]) == ["files", "messages"]
    shown = detail(thread, edited)
    edit = {"path": ["files", "/a.md", "content"], "kind": "changed", "old": "two", "new": "2", "line": 2}
    assert edit in shown["differences"]
    assert (shown["state"]["files"], sorted(shown["derived"])) == (real["files"], ["files", "messages"])
    [namespace] = [name for step in steps(thread) for name in step["subgraphs"]]
    inner = steps(thread, checkpoint_ns=namespace)
    assert inner[-1]["nodes"] == ["model"]
    assert (
        detail(thread, inner[-1], checkpoint_ns=namespace)["state"]["messages"][-1]["content"] == "Checked."
    )


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_delta_channel_grows_by_its_writes_across_snapshots(api, saver, durability):
    graph = delta_echo.compile(saver)
    for n in range(7):
        say(graph, f"Say {n}", durability=durability)
    thread = api.thread()
    found = [each for step in steps(thread) for each in detail(thread, step)["differences"]]
    assert [(each["kind"], each["path"], each["new"]["content"]) for each in found] == [
        ("added", ["messages", n], message.content)
        for n, message in enumerate(graph.get_state(T).values["messages"])
    ]
    for checkpoint in thread.get("checkpoints/")["results"]:
        stored, derived = checkpoint["checkpoint"]["channel_values"], checkpoint.get("derived_values", {})
        real = graph.get_state(at(checkpoint["thread_ts"])).values.get("messages", [])
        assert not stored.keys() & derived.keys()
        assert [m["content"] for m in {**stored, **derived}.get("messages", [])] == [m.content for m in real]
    for group in ("latest", 0):
        assert thread.get("trace/", thread=group)["derived_values"]["messages"][-1]["content"] == "6"
    assert "derived_values" not in thread.get("checkpoints/", channels="other")["results"][0]


def test_a_snapshot_that_follows_a_snapshot_shows_what_it_added(api, saver):
    class State(TypedDict):
        messages: Annotated[list, DeltaChannel(add_batches, snapshot_frequency=1)]

    say(chain(State, reply=lambda _: {"messages": [AIMessage("Hi")]}).compile(saver), "Hello")
    thread = api.thread()
    [(path, _, added)] = differences(thread, steps(thread)[-1])
    assert (path, added["content"]) == (["messages", 1], "Hi")


@pytest.mark.parametrize(
    ("last_write", "kinds"),
    [
        (lambda _: [AIMessage("New")], ["added"]),
        (lambda messages: messages, []),
        (lambda messages: [AIMessage("Reworded", id=messages[-1].id)], ["changed"]),
        (lambda messages: [RemoveMessage(messages[0].id)], ["removed"]),
        (lambda messages: Overwrite(messages[1:]), ["removed"]),
    ],
    ids=["new", "repeated", "rewritten", "removed", "overwritten"],
)
def test_a_page_tells_what_a_write_did_to_a_long_derived_list(saver, monkeypatch, last_write, kinds):
    monkeypatch.setattr(states, "_HEAVIEST_LISTED", 0)
    nodes = {f"n{n}": lambda _: {"messages": [AIMessage("Hi")]} for n in range(6)}
    graph = chain(DeltaState, **nodes, last=lambda state: {"messages": last_write(state["messages"])})
    say(graph.compile(saver), "Hello")
    reader = Reader(Workflow.objects.get())
    last, before = model.page(reader, reader.find(), 2, most=3).steps
    assert [(each.path, each.new["content"]) for each in before.changes["messages"]] == [
        (("messages", -1), "Hi")
    ]
    assert [each.kind for each in last.changes.get("messages", [])] == kinds


def merge_files(value, writes):
    for write in writes:
        value = {key: entry for key, entry in {**value, **write}.items() if entry is not None}
    return value


def test_messages_and_files_are_derived_without_the_graph(api, saver):
    class State(DeltaState):
        files: Annotated[dict, DeltaChannel(merge_files)]
        history: Annotated[list, DeltaChannel(add_batches)]

    graph = chain(
        State,
        one=lambda _: {"messages": AIMessage("B", id="b"), "files": {"a": None, "c": 3}},
        two=lambda _: {"messages": [RemoveMessage(id="a"), AIMessage("B2", id="b")], "history": []},
        three=lambda _: {"files": Overwrite({"z": 1}), "history": [AIMessage("H2", id="h")]},
    ).compile(saver)
    said = {"messages": [HumanMessage("A", id="a")], "history": [AIMessage("H", id="h")]}
    graph.invoke({**said, "files": {"a": 1, "b": 2}}, T)
    thread = api.thread()
    for step in steps(thread)[1:]:
        state, real = detail(thread, step)["state"], graph.get_state(at(step["thread_ts"])).values
        assert state == {**real, **{name: [each.model_dump() for each in real[name]] for name in said}}


class Tally(MessagesState):
    total: Annotated[int, DeltaChannel(lambda value, writes: value + sum(writes), snapshot_frequency=3)]
    seen: Annotated[set, DeltaChannel(lambda value, writes: value.union(*writes))]


tally = chain(Tally, **{f"add{n}": lambda _, n=n: {"total": n, "seen": [n % 2]} for n in range(1, 6)})


def test_a_channel_with_an_unknown_reducer_shows_its_writes(api, saver):
    say(tally.compile(saver), "Count")
    thread = api.thread()
    found = [detail(thread, step) for step in steps(thread, channel="total")]
    assert [each["state"]["total"] for each in found] == [
        {"$writes": [1]},
        {"$writes": [1, 2]},
        6,
        {"$snapshot": 6, "$writes": [4]},
        {"$snapshot": 6, "$writes": [4, 5]},
    ]
    written = [(d["path"], d["new"]) for each in found for d in each["differences"] if "total" in d["path"]]
    assert written == [(["total", "$writes"], n) for n in range(1, 6)]
    derived = thread.get("checkpoints/")["results"][0]["derived_values"]
    assert derived == {"total": found[-1]["state"]["total"], "seen": {"$writes": [[1], [0], [1], [0], [1]]}}


def test_sends_are_named_and_an_error_belongs_to_the_state_that_it_started_from(api, saver):
    def price(city):
        if city == "Oslo":
            raise ValueError("No prices for Oslo")
        return {"log": [city]}

    builder = StateGraph(Trip).add_node("price", price)
    builder.add_conditional_edges(START, lambda state: [Send("price", c) for c in state["hotel"]])
    graph = builder.compile(saver)
    for _ in range(2):  # only the first run leaves a mark in `versions_seen`
        graph.invoke({"hotel": ["Rome", "Bern"]}, T)
        assert steps(api.thread())[-1]["nodes"] == ["price"]
    with pytest.raises(ValueError, match="Oslo"):
        graph.invoke({"hotel": ["Rome", "Oslo"]}, T)
    last = steps(api.thread())[-1]
    assert last["nodes"] == ["__start__"]
    assert last["errors"] == [{"node": "price", "message": "ValueError('No prices for Oslo')"}]


def test_a_function_fails_with_its_entrypoint(api, saver):
    @task
    def divide(n):
        return 1 / n

    @entrypoint(checkpointer=saver)
    def main(n):
        return divide(n).result()

    with pytest.raises(ZeroDivisionError):
        main.invoke(0, T)
    assert [each["node"] for each in steps(api.thread())[-1]["errors"]] == ["main"]


def test_children_of_one_parent_each_name_their_own_makers(api, saver):
    graph = chain(Trip, quote=lambda _: {"budget": 900}).compile(saver)
    graph.invoke({"budget": 1}, T)
    thread = api.thread()
    _, start, quoted = steps(thread)
    graph.update_state(at(start["thread_ts"]), {"hotel": "Ritz"}, as_node="__start__")
    edit = steps(thread)[-1]
    assert (edit["source"], edit["changes"], "quote" in edit["nodes"]) == ("update", ["hotel"], False)
    assert steps(thread, head=quoted["thread_ts"])[-1] == quoted


def test_subgraphs_are_found_while_waiting_and_after(api, saver):
    inner, kept = echo.compile(), echo.compile(checkpointer=True)
    graph = chain(
        MessagesState,
        twice=lambda state: inner.invoke(inner.invoke(state)),
        remembering=kept,
        asking=approval.compile(),
    ).compile(saver)
    say(graph, "Hello")
    thread = api.thread()
    *_, twice, waiting = steps(thread)
    assert twice["subgraphs"] == [twice["subgraphs"][0], twice["subgraphs"][0] + "|1"]
    assert waiting["subgraphs"] == ["remembering"]
    assert [(each["node"], each["value"]) for each in waiting["interrupts"]] == [
        ("asking", {"question": "Go ahead?"})
    ]
    graph.invoke(Command(resume="yes"), T)
    assert steps(thread)[-1]["subgraphs"] == waiting["next_subgraphs"] != []


def test_a_subgraph_is_found_while_its_task_has_written_nothing(api, saver):
    seen = []
    inner = chain(Trip, look=lambda _: seen.extend(steps(api.thread())[-1]["next_subgraphs"])).compile()
    builder = StateGraph(Trip).add_node("a", lambda _: {}).add_node("b", lambda _: {}).add_node("sub", inner)
    builder.add_edge(START, "a").add_edge(START, "b").add_edge(["a", "b"], "sub")
    builder.compile(saver).invoke({"budget": 1}, T, durability="sync")
    assert seen == steps(api.thread())[-1]["subgraphs"] != []


def test_the_tasks_that_are_due_are_those_that_langgraph_would_run(saver):
    builder = chain(Trip, b=lambda _: {}, later=lambda _: {}).add_node("a", lambda _: {})
    builder.add_node("joined", lambda _: {}).add_edge(START, "a").add_edge(["a", "later"], "joined")
    graph = builder.compile(saver)
    graph.invoke({"budget": 1}, T, durability="sync")
    for state in list(graph.get_state_history(T))[:-1]:
        graph.update_state(state.config, None, as_node="__copy__")
    reader = Reader(Workflow.objects.get())
    for state in list(graph.get_state_history(T))[:-1]:
        due = tasks_from(reader, reader.get(state.config["configurable"]["checkpoint_id"]), [])
        assert {(each.id, each.node) for each in due} == {(each.id, each.name) for each in state.tasks}


def pages(thread, **query):
    page = thread.get("steps/", **query)
    while True:
        yield [each["thread_ts"] for each in page["results"]]
        if not page["next"]:
            return
        page = thread.api.client.get(page["next"]).json()


def test_pages_follow_one_path_and_a_search_is_bounded(api, monkeypatch):
    thread = api.create()
    assert thread.get("steps/") == {"results": [], "next": None}
    thread.put("00", None, {"n": 0, "rare": 0})
    thread.put("01-side", "00", {"n": -1, "rare": -1})
    for n in range(1, 10):
        thread.put(f"{n:02}", f"{n - 1:02}", {"n": n, "rare": n > 1})
    assert list(pages(thread, page_size=4, head="07")) == [["07", "06", "05", "04"], ["03", "02", "01", "00"]]
    assert list(pages(thread, page_size=2, channel="rare")) == [["02", "01"], ["00"]]
    monkeypatch.setattr(model, "MOST_SEARCHED", 5)
    assert list(pages(thread, page_size=3, channel="rare")) == [[], ["02", "01", "00"]]
    for query in ({"head": "none"}, {"checkpoint_ns": "none"}):
        thread.get("steps/", 404, **query)


def test_odd_bookkeeping_is_passed_over_and_damage_is_named(api):
    thread = api.create()
    odd = {"ts": 5, "versions_seen": [1], "updated_channels": [{}, "branch:to:x"], "channel_versions": 3}
    checkpoint = {"channel_values": {"__pregel_tasks": [7, ["x"]], "messages": said("a")}, **odd}
    thread.put("1", None, {}, checkpoint=checkpoint, metadata={"step": "one", "source": [], "parents": 1})
    thread.put("2", "1", {"messages": said("a", "b")})
    assert [(s["step"], s["created_at"], s["changes"]) for s in steps(thread)] == [
        (None, None, ["messages"])
    ] * 2
    CheckpointBlob.objects.filter(header__thread_ts="2").update(data=b"damaged")
    assert "Checkpoint 2" in thread.get("steps/", 409)["detail"]


@pytest.mark.parametrize("graph", [echo, delta_echo], ids=["stored", "derived"])
def test_a_page_of_checkpoints_stops_at_its_byte_budget(api, saver, monkeypatch, graph):
    monkeypatch.setattr(checkpoint_routes, "_BYTES_PER_PAGE", 100_000)
    say(graph.compile(saver), "x" * 40_000)
    page, sizes = {"next": f"/api/v1/{api.thread().path}checkpoints/"}, []
    while page["next"]:
        page = api.client.get(page["next"]).json()
        sizes.append(len(page["results"]))
    assert sizes == [1, 2]
