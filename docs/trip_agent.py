"""The agent of docs/tutorial.md. It has no model, so it needs no key."""

from langgraph.graph import START, MessagesState, StateGraph


class Trip(MessagesState):
    nights: int
    budget: int


def plan(state: Trip) -> dict:
    numbers = [int(word) for word in state["messages"][-1].content.split() if word.isdigit()]
    return {"nights": numbers[0] if numbers else 0, "budget": 900}


def quote(state: Trip) -> dict:
    return {"messages": [("ai", f"You can spend {state['budget'] // state['nights']} a night.")]}


builder = StateGraph(Trip).add_sequence([plan, quote]).add_edge(START, "plan")
