"""The LangGraph checkpointer for code that runs inside Django."""

from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol

from checkpoints.store.local import LocalStore
from threadfold.saver import Saver

__all__ = ["DjangoSaver"]


class DjangoSaver(Saver):
    """Stores a graph's checkpoints in `owner`'s workflows, one workflow for each `thread_id`.

    Do not run the graph inside `transaction.atomic()`: LangGraph saves from other threads, which
    would wait for that transaction.
    """

    def __init__(self, owner: Any, *, serde: SerializerProtocol | None = None) -> None:
        if getattr(owner, "pk", None) is None:
            raise TypeError("owner must be a saved user.")
        super().__init__(LocalStore(owner.pk), serde)
