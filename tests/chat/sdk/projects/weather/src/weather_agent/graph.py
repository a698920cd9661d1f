from dataclasses import dataclass, field
from typing import Annotated

from langchain_core.messages import AIMessage, AnyMessage
from langgraph.graph import START, StateGraph, add_messages
from langgraph.managed import IsLastStep
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.runtime import get_runtime

from weather_agent.context import Context


@dataclass
class Question:
    messages: Annotated[list[AnyMessage], add_messages] = field(default_factory=list)


@dataclass
class State(Question):
    is_last_step: IsLastStep = False


async def forecast() -> str:
    """Tomorrow's temperature."""
    return f"20 {get_runtime(Context).context.unit}"


async def think(state: State):
    if state.messages[-1].type == "tool":
        return {"messages": [AIMessage(f"It will be {state.messages[-1].text}.")]}
    call = {"id": f"call-{len(state.messages)}", "name": "forecast", "args": {}}
    return {"messages": [AIMessage("", tool_calls=[call])]}


builder = StateGraph(State, input_schema=Question, context_schema=Context)
builder.add_node(think).add_node("tools", ToolNode([forecast]))
builder.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
graph = builder.compile(name="Weather")
