"""Reading a thread through the graph's own checkpointer.

A replay's code is async so that it serves both forms. In the sync form, `Caller` calls only sync methods.
"""

from collections import defaultdict
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.serde.types import RESUME, TASKS
from langgraph.types import Send

from threadfold.replay.writes import EDGE, JOIN, TaskWrites

NO_TASK = "00000000-0000-0000-0000-000000000000"  # the id under which a `Command` from outside writes


class Caller(NamedTuple):
    is_async: bool

    async def __call__(self, target: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if self.is_async:
            return await getattr(target, f"a{method}")(*args, **kwargs)
        return getattr(target, method)(*args, **kwargs)

    async def checkpoints(self, saver: BaseCheckpointSaver, thread_id: str) -> AsyncIterator[CheckpointTuple]:
        config: RunnableConfig = {"configurable": {"thread_id": thread_id}}
        if self.is_async:
            async for saved in saver.alist(config):
                yield saved
        else:
            for saved in saver.list(config):
                yield saved


class Entry(NamedTuple):
    """What is kept of each checkpoint while its thread is replayed."""

    checkpoint_id: str
    checkpoint_ns: str
    config: RunnableConfig
    due: list[str]  # by the checkpoint itself, since a graph would name only the nodes that it has
    answers: list[tuple[list[Any], Any]]  # each with the last questions of the task that took it


class Thread:
    def __init__(self) -> None:
        self.entries: list[Entry] = []  # oldest first
        self.followed_by: dict[str, set[str]] = defaultdict(set)  # by checkpoint id: each child's `source`

    @classmethod
    async def read(cls, call: Caller, saver: BaseCheckpointSaver, thread_id: str) -> "Thread":
        """It lists to the end before anything else is asked, because `SqliteSaver` holds a lock meanwhile."""
        thread = cls()
        async for saved in call.checkpoints(saver, thread_id):
            due = list(dict.fromkeys([*triggers(saved), *(each.node for each in sends(saved))]))
            writes = saved.pending_writes or []
            answered = (
                TaskWrites(writes, task) for task, name, _ in writes if name == RESUME and task != NO_TASK
            )
            answers = [(each.interrupts, answer) for each in answered for answer in each.answers]
            thread.entries.append(
                Entry(saved.checkpoint["id"], namespace_of(saved), saved.config, due, answers)
            )
            if saved.parent_config:
                parent_id = saved.parent_config["configurable"]["checkpoint_id"]
                thread.followed_by[parent_id].add(saved.metadata.get("source", ""))
        thread.entries.sort(key=lambda entry: entry.checkpoint_id)
        return thread

    def waiting_at(self) -> list[Entry]:
        """The newest checkpoint, and the newest of each subgraph whose caller has not gone on since."""
        newest: dict[str, Entry] = {}
        for entry in self.entries:
            below = f"{entry.checkpoint_ns}|".lstrip("|")
            newest = {
                namespace: each for namespace, each in newest.items() if not namespace.startswith(below)
            }
            newest[entry.checkpoint_ns] = entry
        return list(newest.values())


def namespace_of(saved: CheckpointTuple) -> str:
    return saved.config["configurable"].get("checkpoint_ns", "")


def triggers(saved: CheckpointTuple) -> dict[str, Any]:
    """The nodes that edges have made due, each with the value that a plain edge to it would have stored."""
    found = {}
    for channel, value in [*saved.checkpoint["channel_values"].items(), *from_outside(saved)]:
        if channel.startswith(EDGE):
            found[channel.removeprefix(EDGE)] = value
        elif channel.startswith(JOIN):
            # `join:a+b:c` has the set of those of `a` and `b` that have run; for a deferred `c`, with a flag.
            _, sources, node = channel.split(":")
            is_deferred = bool(value) and not isinstance(value, set) and isinstance(value[-1], bool)
            if set(sources.split("+")) <= set(value[0] if is_deferred else value):
                found[node] = (None, value[-1]) if is_deferred else None
    return found


def sends(saved: CheckpointTuple) -> list[Send]:
    sent = [value for channel, value in from_outside(saved) if channel == TASKS]
    return [
        each for each in sent or saved.checkpoint["channel_values"].get(TASKS, ()) if isinstance(each, Send)
    ]


def from_outside(saved: CheckpointTuple) -> list[tuple[str, Any]]:
    return [(channel, value) for task_id, channel, value in saved.pending_writes or () if task_id == NO_TASK]
