"""An agent with a subgraph, a `Send` and an interrupt, run in an environment that has only the client."""

import asyncio
import sys
from importlib.metadata import version
from importlib.util import find_spec

from langchain_core.messages import HumanMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt

from threadfold import RemoteSaver


def ask(state):
    return {"messages": [("ai", f"{len(state['messages'])} messages, and {interrupt('Go?')}")]}


inner = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile()
builder = StateGraph(MessagesState).add_node("inner", inner)
builder.add_conditional_edges(START, lambda state: [Send("inner", state)])
config = {"configurable": {"thread_id": version("langgraph")}}

history = [f"Message {n}" for n in range(200)]
messages = [HumanMessage(text, id=text) for text in history]
builder.compile(RemoteSaver(*sys.argv[1:])).invoke({"messages": messages}, config)
agent = builder.compile(RemoteSaver(*sys.argv[1:]))
asyncio.run(agent.ainvoke(Command(resume="yes"), config))
stored = [each.content for each in agent.get_state(config).values["messages"]]
assert stored == [*history, "200 messages, and yes"]
assert len(list(agent.get_state_history(config))) == 3
assert find_spec("django") is None
print(f"The client works beside LangGraph {version('langgraph')}.")
