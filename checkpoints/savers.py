"""The LangGraph checkpointer for code that runs inside Django."""

import threading
from typing import Any

from asgiref.sync import sync_to_async
from django.db import DEFAULT_DB_ALIAS
from django.db.backends.signals import connection_created
from django.db.transaction import TransactionManagementError
from django.dispatch import receiver
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.base import SerializerProtocol

from checkpoints.store.local import LocalStore
from threadfold.saver import Saver

__all__ = ["DjangoSaver"]

# Each thread's own connection. Django hides it from the thread while that runs an event loop.
_thread = threading.local()


class DjangoSaver(Saver):
    """Stores a graph's checkpoints in `owner`'s workflows, one workflow for each `thread_id`.

    A graph cannot run inside `transaction.atomic()`. Its state can be read and updated there.
    """

    def __init__(self, owner: Any, *, serde: SerializerProtocol | None = None) -> None:
        if getattr(owner, "pk", None) is None:
            raise TypeError("owner must be a saved user.")
        super().__init__(LocalStore(owner.pk), serde)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if _starts_a_run(config):
            _refuse_open_transaction()
        return super().get_tuple(config)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if _starts_a_run(config):
            _refuse_open_transaction()  # of the caller of `asyncio.run`
            await sync_to_async(_refuse_open_transaction)()  # of the caller of `async_to_sync`
        return await super().aget_tuple(config)


def _starts_a_run(config: RunnableConfig) -> bool:
    """LangGraph adds its runtime to a run's config. A node's `get_state` has it too, with a task's id."""
    given = config.get("configurable", {})
    return "__pregel_runtime" in given and bool(given.get("checkpoint_ns") or "__pregel_task_id" not in given)


def _refuse_open_transaction() -> None:
    connection = getattr(_thread, "connection", None)
    if connection and connection.in_atomic_block:
        raise TransactionManagementError(
            "A graph with DjangoSaver cannot run inside transaction.atomic(). LangGraph saves from other "
            "threads, which would wait for this transaction forever. Run the graph outside it or from "
            "transaction.on_commit(), and use non_atomic_requests on a view under ATOMIC_REQUESTS."
        )


@receiver(connection_created)
def _note_connection(*, connection: Any, **_: Any) -> None:
    if connection.alias == DEFAULT_DB_ALIAS and not connection.allow_thread_sharing:
        _thread.connection = connection
