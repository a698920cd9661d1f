"""A graph whose state has no `messages`."""

from dataclasses import dataclass
from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime


class Context(TypedDict):
    ending: str


@dataclass
class State:
    text: str = "example"


async def shout(state: State, runtime: Runtime[Context]):
    return {"text": state.text.upper() + (runtime.context or {}).get("ending", "")}


graph = StateGraph(State, context_schema=Context).add_node(shout).add_edge(START, "shout").compile()
