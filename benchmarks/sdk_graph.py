"""The graph of `benchmarks.sdk`. Its model answers at once, so that only the servers are timed."""

from collections.abc import AsyncIterator
from typing import Any

from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langgraph.graph import START, MessagesState, StateGraph


class _TwentyWords(FakeListChatModel):
    async def _astream(self, *arguments: Any, **options: Any) -> AsyncIterator[ChatGenerationChunk]:
        for number in range(20):
            yield ChatGenerationChunk(message=AIMessageChunk(content=f"word{number} "))


_model = _TwentyWords(responses=[])


async def reply(state: MessagesState) -> dict[str, Any]:
    return {"messages": [await _model.ainvoke(state["messages"])]}


graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile()
