"""A graph whose id has a space, and which reads `configurable`, the store and its thread's owner."""

import os

from langgraph.config import get_store
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel


class Settings(BaseModel):
    depth: int = int(os.environ["RESEARCH_DEPTH"])


class State(MessagesState):
    report: dict


async def research(state, config):
    configurable = config["configurable"]
    visits = await get_store().aget(("visits",), "count")
    count = (visits.value["count"] if visits else 0) + 1
    await get_store().aput(("visits",), "count", {"count": count})
    report = {
        "depth": Settings(**configurable).depth,
        "owner": config["metadata"].get("owner"),
        "identity": configurable["langgraph_auth_user"].identity,
        "permissions": configurable["langgraph_auth_permissions"],
        "user_id": configurable["user_id"],
        "visits": count,
    }
    return {"report": report, "messages": [{"role": "assistant", "content": "Researched."}]}


researcher = (
    StateGraph(State, context_schema=Settings).add_node(research).add_edge(START, "research").compile()
)
