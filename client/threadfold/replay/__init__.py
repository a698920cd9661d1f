"""Running new code on the inputs that a graph's nodes have had, through LangGraph's public API."""

from collections.abc import Iterable
from typing import Any

from langchain_core.runnables import RunnableConfig

from threadfold.replay.replayer import Replayer
from threadfold.replay.results import Difference, Report, Result

__all__ = ["Difference", "Report", "Result", "areplay", "replay"]


def replay(
    graph: Any,
    thread_ids: Iterable[str],
    *,
    nodes: Iterable[str],
    context: Any = None,
    config: RunnableConfig | None = None,
) -> Report:
    """Run the named nodes again on each input that they had in these threads, and compare their writes.

    `graph` is the new code, compiled with the checkpointer that has the threads. No other node runs, and no
    checkpoint is stored, but the side effects of the named nodes are real. A node in a subgraph is named
    `"inner"`, or `"outer|inner"` to mean only that one. A thread that waits at a node which the graph lacks
    is reported whatever `nodes` holds.
    """
    running = Replayer(graph, nodes, context, config, is_async=False).replay(thread_ids)
    try:
        running.send(None)  # it calls only sync methods, so it needs no event loop and never waits
    except StopIteration as finished:
        return finished.value
    raise RuntimeError("A sync replay waited for an event loop.")


async def areplay(
    graph: Any,
    thread_ids: Iterable[str],
    *,
    nodes: Iterable[str],
    context: Any = None,
    config: RunnableConfig | None = None,
) -> Report:
    """`replay`, for a graph with async nodes or an async checkpointer."""
    return await Replayer(graph, nodes, context, config, is_async=True).replay(thread_ids)
