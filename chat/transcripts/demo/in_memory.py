"""Running a graph for the demo."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver

from checkpoints.savers import DjangoSaver


@contextmanager
def saver_for(owner: Any) -> Iterator[InMemorySaver]:
    """A saver whose checkpoints are stored afterwards, by this thread.

    LangGraph saves from other threads, which cannot see the transaction that creates the demo.
    """
    memory, saver = InMemorySaver(), DjangoSaver(owner=owner)
    yield memory
    for step in sorted(memory.list(None), key=lambda step: step.checkpoint["id"]):
        root: Any = {"configurable": {**step.config["configurable"], "checkpoint_id": None}}
        config = saver.put(step.parent_config or root, step.checkpoint, step.metadata, {})
        writes = step.pending_writes or []
        for task_id in dict.fromkeys(task_id for task_id, _, _ in writes):
            saver.put_writes(config, [write[1:] for write in writes if write[0] == task_id], task_id)
