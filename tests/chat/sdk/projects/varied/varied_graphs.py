"""Graphs of many kinds. A message that begins with "wait FILE" stops in mid-reply until that file exists."""

import asyncio
import operator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.config import get_stream_writer
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send, interrupt


class Echo(BaseChatModel):
    _llm_type = "echo"

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(generations=[ChatGeneration(message=AIMessage(f"You said {messages[-1].text}"))])

    async def _astream(self, messages, stop=None, run_manager=None, **options):
        text = messages[-1].text
        if text == "fail":
            raise ValueError("No luck.")
        for word in ("You ", "said ", text):
            while word == text and text.startswith("wait ") and not Path(text[5:]).exists():
                await asyncio.sleep(0.01)
            yield ChatGenerationChunk(message=AIMessageChunk(word))


async def reply(state):
    get_stream_writer()({"progress": "replying"})
    return {"messages": [await Echo().ainvoke(state["messages"])]}


def ask(state):
    if state["messages"][-1].text.startswith("Pay"):
        return {"messages": [{"role": "user", "content": f"the answer {interrupt('May I pay?')}"}]}
    return {}


def chain(state, **nodes):
    return StateGraph(state).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))


echo = chain(MessagesState, reply=reply).compile()
approval = chain(MessagesState, ask=ask, reply=reply)  # a builder
nested = chain(MessagesState, inner=approval.compile()).compile()


class Log(TypedDict):
    log: Annotated[list, operator.add]


steps = chain(Log, **{name: lambda state, name=name: {"log": [name]} for name in "abc"}).compile()
parallel = (
    StateGraph(Log)
    .add_node("worker", lambda name: {"log": [f"{name}={interrupt(name)}"]})
    .add_conditional_edges(START, lambda state: [Send("worker", name) for name in ("x", "y")], ["worker"])
    .compile()
)


class Adder(BaseChatModel):
    _llm_type = "adder"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        call = {"id": f"call-{len(messages)}", "name": "add", "args": {"a": 1, "b": 2}}
        last = messages[-1]
        message = AIMessage(f"It is {last.text}") if last.type == "tool" else AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=message)])


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


tools = create_agent(Adder(), [add])


class Seen(TypedDict, total=False):
    seen: dict


def look(state, config, runtime):
    plain = {key: value for key, value in config["configurable"].items() if isinstance(value, str)}
    has_key = plain.pop("api_key", None) == "sk-very-secret"
    seen = {
        "configurable": plain,
        "context": {"tone": (runtime.context or {}).get("tone")},
        "has_key": has_key,
    }
    return {"seen": {**seen, "team": config["metadata"].get("team")}}


settings = chain(Seen, look=look).compile()


@task
def double(number):
    return 2 * number


@entrypoint()
def doubled(given):
    return {"result": double(given["number"]).result()}


@asynccontextmanager
async def made(config):
    word = config["configurable"].get("word", "plain")
    yield chain(Log, say=lambda state: {"log": [word]})
