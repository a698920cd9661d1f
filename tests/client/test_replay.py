"""Replaying stored runs on new code. This needs no Django, so that it can also run beside LangGraph 1.0."""

import asyncio
import operator
import uuid
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import CachePolicy, Command, Send, interrupt
from pydantic import BaseModel

from threadfold import areplay, replay

T = {"configurable": {"thread_id": "t"}}


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]
    n: int


@pytest.fixture
def memory():
    return InMemorySaver()


def chain(state=Log, **nodes):
    return StateGraph(state).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))


def says(text):
    return lambda state: {"log": [text]}


def never(state):
    pytest.fail("A node ran that was not named.")


def outcomes(results):
    return [(each.node, each.outcome) for each in results]


def test_only_the_named_node_runs_on_each_input_that_it_had_and_nothing_is_stored(memory):
    def build(double, other=never):
        builder = chain(first=other, double=double, last=other).add_node("beside", other)
        return builder.add_edge("first", "beside").compile(memory)

    old = build(lambda state: {"n": state["n"] * 2}, says("other"))
    old.invoke({"n": 2}, T)
    old.invoke({"n": 3}, T)
    old.invoke({"n": 0}, {"configurable": {"thread_id": "u"}})
    before, inputs = list(memory.list(None)), []

    def square(state):
        inputs.append(state["n"])
        return {"n": state["n"] ** 3 // state["n"]}

    same, changed, raised = results = replay(build(square), ["t", "u"], nodes=["double"])
    assert inputs == [2, 3, 0]
    assert [(each.thread_id, each.outcome) for each in results] == [
        ("t", "same"),
        ("t", "changed"),
        ("u", "raised"),
    ]
    assert (same.differences, changed.differences) == ({}, {"n": (6, 9)})
    assert isinstance(raised.error, ZeroDivisionError)
    start = old.get_state({"configurable": {"thread_id": "t", "checkpoint_id": changed.checkpoint_id}})
    assert (start.values["n"], set(start.next)) == (3, {"double", "beside"})
    assert list(memory.list(None)) == before
    assert str(results).splitlines() == [
        "Results: 1 same, 1 changed, 1 raised.",
        f"changed: double in thread 't' at {changed.checkpoint_id}",
        "    n: 6 -> 9",
        f"raised: double in thread 'u' at {raised.checkpoint_id}",
        "    ZeroDivisionError: integer division or modulo by zero",
    ]


def test_a_loop_and_a_fork_give_a_result_for_each_run_and_a_new_route_is_a_change(memory):
    def build(limit):
        builder = chain(count=lambda state: {"n": state["n"] + 1})
        return builder.add_conditional_edges("count", lambda s: "count" if s["n"] < limit else END).compile(
            memory
        )

    graph = build(3)
    graph.invoke({"n": 0}, T)
    second = next(each for each in graph.get_state_history(T) if each.values.get("n") == 1)
    graph.invoke(None, graph.update_state(second.config, {"n": 2}, as_node=START))
    results = replay(build(2), ["t"], nodes=["count"])
    assert [each.outcome for each in results] == ["same", "changed", "same", "same"]
    assert results[1].differences["__next__"].stored == ["count"]


def test_each_send_gets_its_own_argument(memory):
    def build(work):
        builder = StateGraph(Log).add_node("work", work).add_node("other", lambda _: None)
        sends = [Send("work", 1), Send("other", 0), Send("work", 2), "work"]
        return builder.add_conditional_edges(START, lambda _: sends).compile(memory)

    build(lambda item: {"log": [item]}).invoke({"n": 7}, T)
    seen = []
    new = build(lambda item: seen.append(item) or {"log": [20 if item == 2 else item]})
    results = replay(new, ["t"], nodes=["work"])
    assert seen == [1, 2, {"log": [], "n": 7}]
    assert [each.differences for each in results] == [{}, {"log": ([2], [20])}, {}]


@pytest.mark.parametrize("name", ["inner", "middle|deep|inner"])
def test_a_node_in_a_subgraph_gets_the_context_the_config_and_the_store(memory, name):
    @dataclass
    class Context:
        factor: int

    def inner(state, config, runtime: Runtime[Context]):
        added = config["configurable"]["added"] + runtime.store.get(("numbers",), "one").value["is"]
        return {"n": state["n"] * runtime.context.factor + added}

    def build(other):
        middle = chain(deep=chain(before=other, inner=inner, after=other).compile()).compile()
        builder = StateGraph(Log, Context).add_node("middle", middle).add_edge(START, "middle")
        return builder.compile(memory, store=store)

    store = InMemoryStore()
    store.put(("numbers",), "one", {"is": 1})
    build(says("x")).invoke(
        {"n": 5}, {"configurable": {"thread_id": "t", "added": 10}}, context={"factor": 2}
    )
    [result] = replay(
        build(never), ["t"], nodes=[name], context={"factor": 3}, config={"configurable": {"added": 10}}
    )
    assert (result.node, result.differences) == ("inner", {"n": (21, 26)})
    assert "changed: middle|deep|inner in" in str(result)


def test_generated_ids_make_no_difference_but_those_of_the_input_do(memory):
    def reply(state):
        call = {"name": "find", "args": {"id": 1}, "id": str(uuid.uuid4()), "type": "tool_call"}
        message = AIMessage("Looking.", id=str(uuid.uuid4()), tool_calls=[call])
        message.response_metadata = {"took": uuid.uuid4().int % 1000}
        return Command(update={"messages": [message]}, goto=Send("tools", call))

    def build(**changed):
        nodes = {"reply": reply, "tools": lambda call: {"messages": [("ai", "Found.")]}}
        nodes["forget"] = lambda state: {"messages": [RemoveMessage(state["messages"][0].id)]}
        builder = StateGraph(MessagesState).add_edge(START, "reply").add_edge("tools", "forget")
        for name, node in (nodes | changed).items():
            builder.add_node(name, node)
        return builder.compile(memory)

    build().invoke({"messages": ["one", "two"]}, T)
    names = ["reply", "tools", "forget"]
    assert {each.outcome for each in replay(build(), ["t"], nodes=names)} == {"same"}

    def reply_with_another_argument(state):
        command = reply(state)
        command.update["messages"][0].tool_calls[0]["args"] = {"id": 2}
        return command

    new = build(
        reply=reply_with_another_argument,
        tools=lambda call: {"messages": AIMessage("Found.")},
        forget=lambda state: {"messages": [RemoveMessage(state["messages"][1].id)]},
    )
    results = replay(new, ["t"], nodes=names)
    assert outcomes(results) == [("reply", "changed"), ("tools", "same"), ("forget", "changed")]
    assert "messages[0].tool_calls[0].args.id: 1 -> 2" in str(results)


def asks(*questions):
    return lambda state: {"log": [interrupt(each) for each in questions]}


@pytest.mark.parametrize(("name", "remembers"), [("ask", None), ("ask", True), ("outer", None)])
def test_a_node_gets_the_answers_that_it_was_given(memory, name, remembers):
    def build(*questions):
        inner = chain(before=says("before"), ask=asks(*questions))
        return chain(outer=inner.compile(remembers, interrupt_before=["ask"])).compile(memory)

    graph = build("Who?", "Why?")
    for turn in [{"n": 1}, None, Command(resume="Ada"), Command(resume="Tea"), {"n": 2}, None]:
        graph.invoke(turn, T)
    assert outcomes(replay(graph, ["t"], nodes=[name])) == [(name, "same")] * 2
    answered, waiting = replay(build("Whom?"), ["t"], nodes=[name])
    assert answered.differences["log"].replayed[-1] == "Ada"
    assert waiting.differences == {"__interrupt__": (["Who?"], ["Whom?"])}


def test_a_last_node_that_only_takes_an_answer_is_the_same(memory):
    def confirm(state):
        interrupt("Seen?")

    graph = chain(confirm=confirm).compile(memory)
    for turn in ({"n": 1}, Command(resume="yes")):
        graph.invoke(turn, T)
    assert outcomes(replay(graph, ["t"], nodes=["confirm"])) == [("confirm", "same")]


def test_a_subgraph_that_remembers_cannot_be_replayed_whole(memory):
    chain(outer=chain(say=says("hi")).compile(checkpointer=True)).compile(memory).invoke({"n": 1}, T)
    graph = chain(outer=chain(say=never).compile(checkpointer=True)).compile(memory)
    assert "Name the nodes inside it" in str(replay(graph, ["t"], nodes=["outer"])[0].error)


def test_parallel_questions_in_a_named_subgraph_get_their_own_answers(memory):
    inner = StateGraph(Log).add_node("ask", lambda item: {"log": [f"{item} {interrupt(item)}"]})
    inner.add_conditional_edges(START, lambda _: [Send("ask", each) for each in "abcd"])
    graph = chain(outer=inner.compile()).compile(memory)
    asked = graph.invoke({"n": 1}, T)["__interrupt__"]
    graph.invoke(Command(resume={each.id: each.value.upper() for each in asked}), T)
    assert (
        outcomes(replay(graph, ["t"], nodes=["outer", "ask"])) == [("outer", "same")] + [("ask", "same")] * 4
    )


def test_a_command_to_the_parent_graph_is_compared(memory):
    def build(goto):
        inner = chain(hand_over=lambda _: Command(graph=Command.PARENT, update={"n": 1}, goto=goto))
        builder = chain(outer=inner.compile()).add_node("sales", says("sales")).add_node("help", says("help"))
        return builder.compile(memory)

    build("sales").invoke({"n": 0}, T)
    assert outcomes(replay(build("sales"), ["t"], nodes=["hand_over"])) == [("hand_over", "same")]
    [result] = replay(build("help"), ["t"], nodes=["hand_over"])
    assert result.differences == {"__next__": (["sales"], ["help"])}
    kept = chain(outer=chain(hand_over=lambda _: {"n": 1}).compile()).compile(memory)
    assert outcomes(replay(kept, ["t"], nodes=["hand_over"])) == [("hand_over", "changed")]


def test_a_failed_run_that_now_succeeds_has_changed(memory):
    with pytest.raises(ZeroDivisionError):
        chain(divide=lambda state: {"n": 1 // state["n"]}).compile(memory).invoke({"n": 0}, T)
    [result] = replay(chain(divide=lambda state: {"n": 0}).compile(memory), ["t"], nodes=["divide"])
    assert result.outcome == "changed"
    assert "ZeroDivisionError" in str(result.differences["__error__"].stored)
    assert "n: nothing -> 0" in str(result)


def test_what_never_ran_is_not_replayed(memory):
    graph = chain(first=says("first"), second=never, third=never).compile(memory, interrupt_before=["second"])
    graph.invoke({"n": 1}, T)
    graph.update_state(T, {"n": 2}, as_node="second")
    results = replay(graph, ["t"], nodes=["second", "third"])
    assert results == []
    assert str(results) == "Results: none.\nThese threads have no stored run of: second, third."


def test_a_command_from_outside_is_part_of_the_input(memory):
    graph = chain(ask=lambda state: {"log": [interrupt("Go?"), state["n"]]}, last=says("last")).compile(
        memory
    )
    for turn in [{"n": 1}, Command(resume="yes", update={"n": 2}), Command(goto="last")]:
        graph.invoke(turn, T)
    assert outcomes(replay(graph, ["t"], nodes=["ask", "last"])) == [("ask", "same")] + [("last", "same")] * 2


@pytest.mark.parametrize(
    ("was_joined", "defer"), [(True, False), (False, False), (False, True), (True, True)]
)
def test_a_node_is_found_after_its_joins_have_changed(memory, was_joined, defer):
    def build(joined):
        builder = StateGraph(Log).add_node("a", says("a")).add_node("b", says("b")).add_node("c", says("c"))
        builder.add_node("end", says("end"), defer=defer).add_edge(START, "a").add_edge(START, "b")
        return builder.add_edge("b", "c").add_edge(["a", "c"] if joined else "c", "end").compile(memory)

    build(was_joined).invoke({"n": 1}, T)
    for joined in (True, False):
        assert outcomes(replay(build(joined), ["t"], nodes=["end"])) == [("end", "same")]


def test_a_thread_that_waits_at_a_node_which_the_graph_lacks_is_missing(memory):
    def build(name):
        inner = chain(**{name: asks("Go?")}).compile()
        builder = StateGraph(Log).add_node(name, asks("Go?")).add_node("outer", inner)
        routes = [name, Send(name, {}), "outer", name]
        return builder.add_conditional_edges(START, lambda state: [routes[state["n"]]]).compile(memory)

    for n in range(4):
        build("old").invoke({"n": n}, {"configurable": {"thread_id": str(n)}})
    build("old").invoke(Command(resume="yes"), {"configurable": {"thread_id": "3"}})
    assert replay(build("old"), range(4), nodes=[]) == []
    for nodes in ([], ["new"], ["old"]):
        results = replay(build("new"), range(4), nodes=nodes)
        assert [(each.thread_id, each.node, each.outcome) for each in results] == [
            (n, "old", "missing") for n in "012"
        ]
    assert "missing: outer|old in thread '2'" in str(results)


def test_a_state_that_the_new_schema_refuses_is_raised(memory):
    class Strict(BaseModel):
        n: str

    chain(count=lambda state: {"n": 1}).compile(memory).invoke({"n": 0}, T)
    [result] = replay(chain(Strict, count=never).compile(memory), ["t"], nodes=["count"])
    assert result.outcome == "raised"
    assert "validation error" in str(result)


def test_a_cache_does_not_answer_for_the_new_code(memory):
    def build(text):
        builder = StateGraph(Log).add_node("say", says(text), cache_policy=CachePolicy())
        return builder.add_edge(START, "say").compile(memory, cache=cache)

    cache = InMemoryCache()
    build("old").invoke({"n": 1}, T)
    assert outcomes(replay(build("new"), ["t"], nodes=["say"])) == [("say", "changed")]


def test_an_entrypoint_is_a_node(memory):
    def build(factor):
        @task
        def scale(n):
            return n * factor * interrupt("By?")

        @entrypoint(checkpointer=memory)
        def main(n, previous=None):
            return scale(n).result() + (previous or 0)

        return main

    for turn in (1, Command(resume=10), 2, Command(resume=10)):
        build(2).invoke(turn, T)
    assert outcomes(replay(build(2), ["t"], nodes=["main"])) == [("main", "same")] * 2
    assert [each.differences["__end__"] for each in replay(build(3), ["t"], nodes=["main"])] == [
        (20, 30),
        (60, 80),
    ]


def test_the_async_form_runs_async_nodes(memory):
    def build(text):
        async def reply(state):
            await asyncio.sleep(0)
            return {"messages": [AIMessage("The tide at the harbour is low " * 5 + text)]}

        return chain(MessagesState, reply=reply).compile(memory)

    asyncio.run(build("at two.").ainvoke({"messages": [HumanMessage("Tide?")]}, T))
    results = asyncio.run(areplay(build("at three."), ["t"], nodes=["reply"]))
    assert "messages[0].content: '… harbour is low at two.' -> '… harbour is low at three.'" in str(results)


def test_a_mistake_is_refused_before_any_node_runs(memory):
    chain(first=says("first")).compile(memory).invoke({"n": 1}, T)
    graph = chain(first=never).compile(memory)
    with pytest.raises(ValueError, match=r"no node 'frist'\. It has: first"):
        replay(graph, ["t"], nodes=["first", "frist"])
    with pytest.raises(LookupError, match="no thread 'u'"):
        replay(graph, ["t", "u"], nodes=["first"])
    with pytest.raises(ValueError, match="Compile the graph with the checkpointer"):
        replay(chain(first=never).compile(), ["t"], nodes=["first"])
