"""What a host needs of a compiled graph, and LangGraph has no public way to do."""

import copy
from collections.abc import Iterator
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel
from langgraph.pregel._loop import PregelLoop
from langgraph.pregel._read import PregelNode
from langgraph.pregel._write import ChannelWrite, ChannelWriteTupleEntry

from checkpoints.internals.names import node_names

# The config key that tells a subgraph to ignore its input and go on from its last checkpoint. The loop
# reads it after it has handed that same config to the saver.
RESUMING = "__pregel_resuming"


def with_saver(graph: Pregel, saver: BaseCheckpointSaver) -> Pregel:
    """A copy of the graph with this checkpointer, which may build the types that the state declares."""
    bound = copy.copy(graph)
    bound.checkpointer = bound._apply_checkpointer_allowlist(saver)  # noqa: SLF001
    return bound


def without_nodes(graph: Pregel) -> Pregel:
    """A copy on which `update_state(config, None, END)` applies the writes of no task, and nothing else.

    No edge is evaluated and no trigger is used up, so whatever was due stays due.
    """
    bare = copy.copy(graph)
    bare.nodes = {}
    return bare


def with_writing_node(graph: Pregel, name: str) -> Pregel:
    """A copy with one more node. An update as that node is a list of `(channel, value)`, written as it is."""
    writer = ChannelWrite([ChannelWriteTupleEntry(mapper=lambda writes: writes)])
    extended = copy.copy(graph)
    extended.nodes = {**graph.nodes, name: PregelNode(channels=[], triggers=[], writers=[writer])}
    return extended


def subgraph_at(graph: Pregel, namespace: str) -> Pregel | None:
    """The graph that runs in a namespace. `None` if LangGraph cannot find it, as when a tool calls it."""
    if not namespace:
        return graph
    found: Any = dict(graph.get_subgraphs(namespace="|".join(node_names(namespace)), recurse=True))
    return next((each for each in found.values() if isinstance(each, Pregel)), None)


def is_subgraph_node(graph: Pregel, node: str) -> bool:
    """Whether the node is a graph itself, and not a function that calls one."""
    return node in graph.nodes and isinstance(graph.nodes[node].bound, Pregel)


def is_create_agent_model(graph: Pregel, node: str) -> bool:
    """Whether this is the node in which LangChain's `create_agent` calls its model."""
    function = getattr(graph.nodes[node].bound, "func", None)
    return node == "model" and getattr(function, "__module__", "") == "langchain.agents.factory"


class _FinishedSave:
    """Stands for a future that is done, to a sync graph and to an async one."""

    def result(self) -> None:
        return None

    def __await__(self) -> Iterator[None]:
        return iter(())


def allow_stateless_subgraphs() -> None:
    """Let a graph that runs with `durability="sync"` call a subgraph that has `checkpointer=False`.

    After each step LangGraph waits for the subgraph's last save, and raises `AttributeError` if there has
    never been one. It has no setting for this, so the default is set for the whole process.
    """
    PregelLoop._put_checkpoint_fut = _FinishedSave()  # type: ignore[assignment]  # noqa: SLF001
