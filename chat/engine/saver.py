"""The saver that the server's own runs use."""

import copy
import threading
import uuid
from collections.abc import Sequence
from typing import Any

from django.db.models import F
from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.serde.event_hooks import register_serde_event_listener
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import RESUME
from langgraph.pregel import Pregel

from chat.engine import lease, progress
from chat.engine.breakpoints import safe_start
from chat.engine.remembering import checkpoint_to_resume, remembers
from chat.models import Run
from checkpoints.encoding.json import json_item
from checkpoints.inspector.states import is_control
from checkpoints.inspector.tasks import ANSWER
from checkpoints.store import quota
from checkpoints.store.local import LocalStore
from checkpoints.store.pending import write_pending
from checkpoints.store.reader import Reader
from checkpoints.store.writer import write
from threadfold.errors import Conflict
from threadfold.records import Address, Record, Write
from threadfold.saver import Saver
from threadfold.values import State
from workflows.db.connections import with_db_connection, write_transaction
from workflows.models import Workflow


class NotResumable(Conflict):
    code = "not_resumable"


_loading = threading.local()


def _note_blocked(event: Any) -> None:
    if "blocked" in event["kind"]:
        _loading.blocked = f"{event['module']}.{event['name']}"


register_serde_event_listener(_note_blocked)


class _StrictSerializer(JsonPlusSerializer):
    """Builds only safe types and those of the graph's state. LangGraph would turn others into dicts."""

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        _loading.blocked = None
        try:
            value = super().loads_typed(data)
        except (NotImplementedError, ValueError):
            raise NotResumable(
                f"The state holds a value of type {data[0]!r}, which the server cannot read."
            ) from None
        if _loading.blocked:
            raise NotResumable(
                f"The state holds a {_loading.blocked}, which this agent's state does not declare."
            )
        return value


def is_routing(channel: str) -> bool:
    """Whether a channel says what runs next: LangGraph's own, and `jump_to` in LangChain's agents."""
    return is_control(channel) or channel == "jump_to"


class _RunStore(LocalStore):
    """Writes only while its run is active. Channels that the graph lacks pass through it untouched."""

    def __init__(self, run: Run, channels: set[str], passing: bool) -> None:
        super().__init__(run.workflow.owner_id)
        self._run, self._channels, self._passing = run, channels, passing
        self._in_first_step = True
        self._foreign: State = {}

    def get(self, address: Address) -> Record | None:
        if address.checkpoint_ns and not address.thread_ts and self._in_first_step:
            start = self._subgraph_start(address.checkpoint_ns)
            return super().get(address._replace(thread_ts=start)) if start else None
        # LangGraph runs a step's finished tasks again if the thread has a newer checkpoint, on any branch.
        if not address.checkpoint_ns and not address.thread_ts:
            address = Address(address.thread_id, "", self._run.head_ts)
        record = super().get(address)
        if record and not record.checkpoint_ns:
            record.writes = [each for each in record.writes if not _is_loose_answer(each)]
            foreign = {c: record.values.pop(c) for c in record.values.keys() - self._channels}
            if record.thread_ts == self._run.head_ts:
                self._foreign = {c: value for c, value in sorted(foreign.items()) if not is_routing(c)}
        return record

    @with_db_connection
    def _subgraph_start(self, namespace: str) -> str | None:
        """The checkpoint at which a subgraph resumes. `None` if it starts afresh."""
        reader = Reader(self._run.workflow)
        if remembers(namespace):
            last = checkpoint_to_resume(reader, namespace, self._run.head_ts)
        else:
            last = reader.find(None, namespace)
        if last is None:
            return None
        return (last if self._passing else safe_start(reader, last)).thread_ts

    @with_db_connection
    def put(self, record: Record) -> None:
        record.metadata["run_id"] = json_item(str(self._run.pk))
        head = {}
        if not record.checkpoint_ns:
            record.values = {**self._foreign, **record.values}
            head = {"head_ts": record.thread_ts}
            self._in_first_step = False
        with write_transaction():
            self._fence(**head)
            write(self.owner_id, record, create=False)

    @with_db_connection
    def put_writes(self, address: Address, writes: Sequence[Write]) -> None:
        # A refusal would lose the result of a tool that has run. The next checkpoint is refused instead.
        with write_transaction(), quota.waived():
            self._fence()
            write_pending(self.owner_id, address, writes, create=False)
            progress.note_writes(self._run, writes)

    def _fence(self, **changes: str) -> None:
        Workflow.objects.locked(self._run.workflow_id)
        if not lease.held(self._run).update(status=F("status"), **changes):
            raise lease.RunEnded


class _ForkingStore(_RunStore):
    """Says that the thread has moved on. LangGraph then adds nothing to the checkpoint that it forks from."""

    def get(self, address: Address) -> Record | None:
        record = super().get(address)
        if record and not address.thread_ts:
            record.thread_ts = str(uuid6())
        return record


def _is_loose_answer(write: Write) -> bool:
    """Our own record of an answer, or an answer sent with no id, which the next interrupt would take."""
    return write.channel == ANSWER or (write.channel == RESUME and write.task_id == str(uuid.UUID(int=0)))


def bind(graph: Pregel, run: Run, *, forking: bool = False, passing: bool = False) -> Pregel:
    """The graph, saving to the run's workflow.

    `forking` is for `update_state`. `passing` lets subgraphs pass the breakpoints at which they wait.
    """
    bound = copy.copy(graph)
    store = (_ForkingStore if forking else _RunStore)(run, set(graph.channels), passing)
    saver = Saver(store, _StrictSerializer(allowed_msgpack_modules=None))
    bound.checkpointer = bound._apply_checkpointer_allowlist(saver)  # noqa: SLF001 (LangGraph has no public way)
    return bound
