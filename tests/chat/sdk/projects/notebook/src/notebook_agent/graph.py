import uuid
from dataclasses import dataclass

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime


@dataclass
class Context:
    user_id: str = "default"


async def remember(state: MessagesState, runtime: Runtime[Context]):
    text, namespace = state["messages"][-1].text, ("memories", runtime.context.user_id)
    if not text.endswith("?"):
        await runtime.store.aput(namespace, str(uuid.uuid4()), {"content": text})
        return {"messages": [{"role": "assistant", "content": "Noted."}]}
    found = await runtime.store.asearch(namespace, query=text, limit=1)
    return {
        "messages": [{"role": "assistant", "content": found[0].value["content"] if found else "No idea."}]
    }


graph = (
    StateGraph(MessagesState, context_schema=Context).add_node(remember).add_edge(START, "remember").compile()
)
