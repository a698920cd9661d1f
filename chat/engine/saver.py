"""The saver of a run that is executing."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from django.utils import timezone
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.pregel import Pregel

from chat.engine import lease, subgraphs
from chat.engine.config import unrecorded_keys
from chat.engine.reading import GraphStore
from chat.engine.spec import RunKind, RunSpec
from chat.models import Run
from checkpoints.encoding.json import json_item
from checkpoints.execution.tasks import tasks_from, with_handled_errors_settled
from checkpoints.internals.graphs import RESUMING
from checkpoints.internals.names import HANDLED_ERROR, is_routing
from checkpoints.store import quota
from checkpoints.store.pending import write_pending
from checkpoints.store.reader import Reader
from checkpoints.store.writer import write
from threadfold.records import Address, Record, Write
from threadfold.saver import Saver
from threadfold.values import State
from workflows.db.connections import with_db_connection, write_transaction
from workflows.models import Workflow


class RunStore(GraphStore):
    """Shows the run's own branch as the thread's newest, and writes only while the run is held.

    LangGraph is never given a checkpoint id. It would take that for time travel, forget the step's answers
    and run its finished tasks again.
    """

    def __init__(self, run: Run, spec: RunSpec, graph: Pregel) -> None:
        super().__init__(run.workflow.owner_id, graph, saver=_RunSaver)
        self.run, self._unrecorded = run, unrecorded_keys(spec)
        # Only an explicit Continue may pass a subgraph's breakpoint, and only at its first attempt.
        self._continued_step = run.start_ts if spec.kind is RunKind.CONTINUE and not run.restarts else None
        self.writing = asyncio.Lock()
        self._foreign: State = {}  # the channels that the graph lacks, which pass through it untouched

    def get(self, address: Address) -> Record | None:
        if not address.checkpoint_ns and not address.thread_ts:
            if not self.run.head_ts:
                return None
            address = address._replace(thread_ts=self.run.head_ts)
        return super().get(address)

    def converted(self, record: Record) -> Record:
        if any(each.channel == HANDLED_ERROR for each in record.writes):
            record = replace(record, writes=self._with_handled_errors_settled(record))
        if not record.checkpoint_ns and record.thread_ts == self.run.head_ts:
            lacking = sorted(record.values.keys() - self.graph.channels.keys())
            self._foreign = {name: record.values[name] for name in lacking if not is_routing(name)}
            # LangGraph ignores the input of a run whose id it finds here.
            record = replace(record, metadata={k: v for k, v in record.metadata.items() if k != "run_id"})
        return super().converted(record)

    @with_db_connection
    def _with_handled_errors_settled(self, record: Record) -> list[Write]:
        reader = Reader(self.run.workflow)
        tasks = tasks_from(reader, reader.get(record.thread_ts, record.checkpoint_ns), record.writes)
        return with_handled_errors_settled(tasks, record.writes)

    @with_db_connection
    def subgraph_start(self, configurable: dict[str, Any]) -> subgraphs.Start | None:
        head = self.run.head_ts
        return subgraphs.start_of(Reader(self.run.workflow), configurable, head == self._continued_step)

    @with_db_connection
    def put(self, record: Record) -> None:
        record.metadata = {k: v for k, v in record.metadata.items() if k not in self._unrecorded}
        record.metadata["run_id"] = json_item(str(self.run.pk))
        head = {} if record.checkpoint_ns else {"head_ts": record.thread_ts}
        if head:
            record.values = {**self._foreign, **record.values}
        with write_transaction():
            self._fence(**head)
            write(self.owner_id, record, create=False)
        self.run.head_ts = head.get("head_ts", self.run.head_ts)

    @with_db_connection
    def put_writes(self, address: Address, writes: Sequence[Write]) -> None:
        # A refusal would lose the result of a tool that has run. The next checkpoint is refused instead.
        with write_transaction(), quota.waived():
            self._fence()
            write_pending(self.owner_id, address, writes, create=False)

    def _fence(self, **changes: str) -> None:
        Workflow.objects.locked(self.run.workflow_id)
        if not lease.change(self.run, heartbeat_at=timezone.now(), **changes):
            raise lease.RunEnded


class _RunSaver(Saver):
    """Writes in order, and chooses the checkpoint from which each subgraph starts."""

    _store: RunStore

    async def _awrite(self, write: Callable[..., Any], *arguments: Any) -> Any:
        """LangGraph lets a checkpoint overtake its step's results, without which a restart must pause."""
        async with self._store.writing:
            return await super()._awrite(write, *arguments)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        given = config["configurable"]
        if not given.get("checkpoint_ns") or given.get("checkpoint_id"):
            return super().get_tuple(config)
        start = self._store.subgraph_start(given)
        if start is None:
            return None
        given[RESUMING] = start.resumes
        return super().get_tuple({"configurable": {**given, "checkpoint_id": start.checkpoint_id}})
