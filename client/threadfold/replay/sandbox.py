"""Copies of a checkpoint and of a graph, on which one task runs alone and nothing is stored."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.types import RESUME, TASKS
from langgraph.constants import START
from langgraph.types import Send

from threadfold.replay.threads import NO_TASK, from_outside, sends, triggers
from threadfold.replay.writes import EDGE, TaskWrites

_DO_NOTHING: RunnableLambda[Any, None] = RunnableLambda(lambda _: None)


class Sandbox(InMemorySaver):
    """Holds the copy of a checkpoint. The history of its `DeltaChannel`s stays with the real saver."""

    def __init__(self, real: BaseCheckpointSaver) -> None:
        super().__init__(serde=real.serde)
        self._real = real
        self._originals: dict[str, RunnableConfig] = {}  # by checkpoint id

    def add(
        self,
        saved: CheckpointTuple,
        checkpoint_ns: str,
        keep_send: Callable[[int], bool] = lambda number: True,
    ) -> Any:
        """Copy a checkpoint into a namespace, with what a `Command` from outside added, and give its config.

        A `Send` that is not kept is turned to a node that does nothing in `with_one_node`.
        """
        values, versions = saved.checkpoint["channel_values"], saved.checkpoint["channel_versions"]
        # By a plain edge, a node stays due although the join that led to it has been changed.
        added = {EDGE + node: value for node, value in triggers(saved).items() if EDGE + node not in values}
        if sent := sends(saved):
            added[TASKS] = [each if keep_send(n) else Send(START, None) for n, each in enumerate(sent)]
        versions = versions | dict.fromkeys(
            added, self.get_next_version(max(versions.values(), default=None), None)
        )
        changes = {"channel_values": values | added, "channel_versions": versions, "updated_channels": None}
        copy: Any = {**saved.checkpoint, **changes}
        place = {"thread_id": saved.config["configurable"]["thread_id"], "checkpoint_ns": checkpoint_ns}
        config = self.put({"configurable": place}, copy, saved.metadata, versions)
        self.put_writes(
            config, [each for each in from_outside(saved) if each[0] not in (*added, RESUME)], NO_TASK
        )
        self._originals[copy["id"]] = saved.config
        return config

    @property
    def checkpoints(self) -> int:
        return sum(len(lineage) for thread in self.storage.values() for lineage in thread.values())

    def writes_of(self, config: RunnableConfig, task_id: str) -> TaskWrites:
        saved = self.get_tuple(config)
        return TaskWrites(saved.pending_writes if saved else None, task_id)

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self._real.get_next_version(current, channel)

    def get_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Any:
        if original := self._originals.get(config["configurable"].get("checkpoint_id", "")):
            return self._real.get_delta_channel_history(config=original, channels=channels)
        return super().get_delta_channel_history(config=config, channels=channels)

    async def aget_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Any:
        if original := self._originals.get(config["configurable"].get("checkpoint_id", "")):
            return await self._real.aget_delta_channel_history(config=original, channels=channels)
        return super().get_delta_channel_history(config=config, channels=channels)


def with_one_node(graph: Any, name: str, *, is_sent: bool, output: Any = None, **settings: Any) -> Any:
    """A copy of the graph that stops after this node, and whose other nodes do nothing.

    With `output`, the node returns that in place of running.
    """
    idle = {"triggers": [], "bound": _DO_NOTHING, "writers": [], "mapper": None}
    nodes = {other: node.copy(idle) for other, node in graph.nodes.items()}
    changes: dict[str, Any] = {"triggers": []} if is_sent else {}
    if getattr(graph.nodes[name], "error_handler_node", None):
        changes["error_handler_node"] = None
    if output is not None:
        changes["bound"] = RunnableLambda(lambda _: output)
    nodes[name] = graph.nodes[name].copy(changes)
    breakpoints = {"interrupt_before_nodes": [], "interrupt_after_nodes": [name]}
    return graph.copy({"nodes": nodes, "cache": None, "auto_validate": False, **breakpoints, **settings})
