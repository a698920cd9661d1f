"""Real LangGraph graphs, and a model that follows a script."""

import asyncio
from typing import Annotated, Any, TypedDict

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import add_messages
from langgraph.types import interrupt

from chat.clarification import ClarificationMiddleware

T = {"configurable": {"thread_id": "t"}}


def at(thread_ts, thread_id="t"):
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": "", "checkpoint_id": thread_ts}}


def put(saver, config, values, metadata=None, **fields):
    checkpoint = {
        **empty_checkpoint(),
        "channel_values": values,
        "channel_versions": dict.fromkeys(values, 1),
        **fields,
    }
    config = {"configurable": {"checkpoint_ns": "", **config["configurable"]}}
    return saver.put(config, checkpoint, metadata or {}, checkpoint["channel_versions"])


def say(graph, text, config=T, **options):
    return graph.invoke({"messages": [("user", text)]}, config, **options)


def add_batches(messages, batches):
    for batch in batches:
        messages = add_messages(messages, batch)
    return messages


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(add_batches, snapshot_frequency=5)]


def _one_node(node, state=MessagesState):
    return StateGraph(state).add_node("agent", node).add_edge(START, "agent")


def _echo(state):
    return {"messages": [AIMessage(state["messages"][-1].content.removeprefix("Say "))]}


def _approve(state):
    return {"messages": [AIMessage(f"You said {interrupt({'question': 'Go ahead?'})}")]}


async def _hang(state):
    await asyncio.sleep(3600)


echo = _one_node(_echo)
delta_echo = _one_node(_echo, DeltaState)
approval = _one_node(_approve)
nested_approval = _one_node(approval.compile())
hanging = _one_node(_hang)


def calls(*pairs, content=""):
    tool_calls = [
        {"name": name, "args": args, "id": f"call_{name}_{n}"} for n, (name, args) in enumerate(pairs)
    ]
    return AIMessage(content, tool_calls=tool_calls)


class Scripted(BaseChatModel):
    replies: list[Any] = []
    seen: list[Any] = []

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        self.seen.append(messages)
        return ChatResult(
            generations=[ChatGeneration(message=self.replies.pop(0) if self.replies else AIMessage("Done."))]
        )


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sun in {city}"


model = Scripted()
asking = create_agent(model, [weather], middleware=[ClarificationMiddleware()])
