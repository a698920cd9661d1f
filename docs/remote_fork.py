"""Attach RemoteSaver to an ordinary agent, and fork its conversation."""

import os

from langgraph.graph import START, MessagesState, StateGraph

from threadfold import RemoteSaver

saver = RemoteSaver(os.environ.get("THREADFOLD_URL", "http://127.0.0.1:8000"), os.environ["THREADFOLD_TOKEN"])
builder = StateGraph(MessagesState).add_edge(START, "agent")
builder.add_node("agent", lambda state: {"messages": [("ai", f"Noted: {state['messages'][-1].content}")]})
agent = builder.compile(checkpointer=saver)

thread = {"configurable": {"thread_id": "fork-example"}}
agent.invoke({"messages": ["Plan a trip"]}, thread)
fork = agent.get_state(thread).config
agent.invoke({"messages": ["Go by train"]}, fork)
agent.invoke({"messages": ["Go by boat"]}, fork)
print("Open “Plan a trip” on the page. It has two branches.")
