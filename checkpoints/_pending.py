"""Storing pending writes."""

from collections.abc import Sequence
from typing import Any

from django.db import IntegrityError
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT

from checkpoints import _codec, _sql
from checkpoints._fields import pack_id
from checkpoints._records import Address, Write
from checkpoints._signals import task_halted
from checkpoints._writing import owner_key
from checkpoints.errors import Invalid, NotFound
from checkpoints.models import _lineage
from workflows import _database, _limits, _logs
from workflows.models import Workflow


def write_pending(owner_id: Any, address: Address, writes: Sequence[Write], *, create: bool = True) -> None:
    """Store a checkpoint's pending writes in one transaction. The checkpoint need not exist yet."""
    thread_id, checkpoint_ns, thread_ts = address
    if not thread_ts:
        raise Invalid("Pending writes need the id of their checkpoint.", field="thread_ts")
    _check(address, writes)
    rows: dict[tuple[str, int], tuple[Any, ...]] = {}
    for task_path, task_id, idx, channel, item in writes:
        if idx < 0 or (task_id, idx) not in rows:  # one statement may name each row only once
            rows[task_id, idx] = (pack_id(task_id), idx, task_path, channel, _codec.encode(item))
    halts = {write.channel for write in writes} & {INTERRUPT, ERROR}
    try:
        with _database.writing():
            workflow_id = _find_workflow(owner_id, thread_id, create)
            workflow = Workflow.objects.locked(workflow_id) if halts and not checkpoint_ns else None
            place = (workflow_id, _lineage(checkpoint_ns), pack_id(thread_ts))
            _database.insert(_sql.INSERT_WRITES, [(*place, *row) for row in rows.values()])
            if workflow:
                task_halted.send(None, workflow=workflow, thread_ts=thread_ts, channels=halts)
    except IntegrityError:
        raise NotFound("The workflow has been deleted.") from None


def _check(address: Address, writes: Sequence[Write]) -> None:
    _limits.check_thread_id(address.thread_id)
    _limits.check_namespace(address.checkpoint_ns)
    _limits.check_name("thread_ts", address.thread_ts or "")
    _limits.check_checkpoint_size(sum(len(write.item) for write in writes))
    for write in writes:
        _limits.check_name("task", write.task_id)
        _limits.check_name("channel", write.channel + write.task_path, None)
        if not -(2**31) <= write.idx < 2**31:
            raise Invalid("idx does not fit in 32 bits.", field="idx")


def _find_workflow(owner_id: Any, thread_id: str, create: bool) -> int:
    for (workflow_id,) in _database.query(_sql.FIND_WORKFLOW, [owner_key(owner_id), thread_id]):
        _logs.note_workflow(workflow_id)
        return int(workflow_id)
    if not create:
        raise NotFound("The workflow has been deleted.")
    return Workflow.objects.for_thread(owner_id, thread_id)[0].pk
