"""Replay on real kinds of agent, through each kind of saver."""

import asyncio

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from tests.support import graphs
from tests.support.graphs import Scripted, T, calls, say
from threadfold import areplay, replay


def outcomes(results):
    return [(each.node, each.outcome) for each in results]


def test_an_agents_tools_and_approvals_are_replayed_without_its_model(new_saver):
    def build(model, weather):
        approval = HumanInTheLoopMiddleware({"weather": True})
        return create_agent(model, [weather], middleware=[approval], checkpointer=new_saver())

    @tool("weather")
    def rain_in_oban(city: str) -> str:
        """The weather in a city."""
        return "Rain" if city == "Oban" else graphs.weather(city)

    model = Scripted(replies=[calls(("weather", {"city": "Oslo"}), ("weather", {"city": "Oban"}))], seen=[])
    agent = build(model, graphs.weather)
    say(agent, "Weather?")
    agent.invoke(Command(resume={"decisions": [{"type": "approve"}] * 2}), T)
    before = list(agent.checkpointer.list(T))
    approve = "HumanInTheLoopMiddleware.after_model"
    results = replay(build(model, rain_in_oban), ["t"], nodes=["tools", approve])
    assert outcomes(results) == [
        (approve, "same"),
        ("tools", "same"),
        ("tools", "changed"),
        (approve, "same"),
    ]
    assert "messages[0].content: 'Sun in Oban' -> 'Rain'" in str(results)
    assert len(model.seen) == 2
    assert list(agent.checkpointer.list(T)) == before


@pytest.mark.slow
def test_a_deep_agents_model_gets_the_messages_of_its_delta_channel(saver):
    def scripted():
        return Scripted(replies=[calls(("write_file", {"file_path": "/a.txt", "content": "A"}))], seen=[])

    old, new = scripted(), scripted()
    for text in ("Write a file", "Thanks"):
        say(create_deep_agent(old, checkpointer=saver), text)
    results = replay(create_deep_agent(new, checkpointer=saver), ["t"], nodes=["model"])
    assert outcomes(results) == [("model", "same")] * 3
    assert [[each.text for each in seen] for seen in new.seen] == [
        [each.text for each in seen] for seen in old.seen
    ]


def test_a_hosted_chat_is_replayed_through_the_owners_saver(api, saver, own_agents):
    chat = api.create(thread_id="t", agent="approval")
    chat.say("hi")
    chat.say(resume="yes")
    chat.say("again")
    assert outcomes(replay(graphs.approval.compile(saver), ["t"], nodes=["agent"])) == [("agent", "same")] * 2
    renamed = StateGraph(MessagesState).add_node("other", lambda _: None).add_edge(START, "other")
    assert outcomes(replay(renamed.compile(saver), ["t"], nodes=[])) == [("agent", "missing")]


def test_langgraphs_own_savers_serve_both_forms(tmp_path):
    def count(state):
        return {"messages": [AIMessage(str(len(state["messages"])))]}

    builder = StateGraph(graphs.DeltaState).add_node(count).add_edge(START, "count")
    with SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver:
        for text in "abcd":
            say(builder.compile(saver), text)
        assert outcomes(replay(builder.compile(saver), ["t"], nodes=["count"])) == [("count", "same")] * 4

    async def replay_async():
        async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "db")) as saver:
            return await areplay(builder.compile(saver), ["t"], nodes=["count"])

    assert outcomes(asyncio.run(replay_async())) == [("count", "same")] * 4
