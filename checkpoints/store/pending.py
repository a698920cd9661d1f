"""Storing pending writes."""

from collections.abc import Sequence
from typing import Any

from langgraph.checkpoint.serde.types import ERROR, INTERRUPT

from checkpoints.encoding import codec
from checkpoints.encoding.fields import pack_id
from checkpoints.encoding.pending import by_row, packed
from checkpoints.models import CheckpointWrite, lineage_of
from checkpoints.store import deletions, queries, quota
from checkpoints.store.chunks.writing import Payload, to_rows
from checkpoints.store.signals import task_halted, writes_arriving, writes_came_late
from checkpoints.store.threads import locked_thread, owner_key
from threadfold.errors import Invalid
from threadfold.records import Address, Write
from threadfold.values import is_long_list
from workflows import limits, logs, metrics
from workflows.conf import options
from workflows.db import connections, statements
from workflows.models import Workflow

_MOST_IN_ONE_STATEMENT = 50


@metrics.timed_write("pending_writes")
def write_pending(
    owner_id: Any,
    address: Address,
    writes: Sequence[Write],
    *,
    create: bool = True,
    is_copy: bool = False,
    lock: bool = False,
) -> None:
    """Store a checkpoint's pending writes in one transaction. The checkpoint need not exist yet.

    `is_copy` is for writes that are already stored, here or by another saver: their messages have no limit,
    and their checkpoint may be one that was deleted.
    `lock` is for a writer that may be storing the checkpoint's child at the same time.
    """
    _check(address, writes)
    if not is_copy:
        writes_arriving.send(None, owner_id=owner_id, address=address, writes=writes)
    rows = by_row(writes)
    payloads = [_payload(row) for row in rows]
    quota.admit(owner_id, sum(len(payload.data) for payload in payloads))
    channels = {write.channel for write in writes}
    halts = channels & {INTERRUPT, ERROR}
    if not (halts or lock) and _insert_without_lock(owner_id, address, rows, payloads):
        return
    with connections.write_transaction():
        workflow = locked_thread(owner_id, address.thread_id, create=create)
        if not is_copy:
            deletions.check_writes(workflow, (address.checkpoint_ns, address.thread_ts or ""))
        stored = _insert(workflow, address, rows, payloads)
        if stored < len(rows):
            # Some were here already, perhaps without their triggers. Give each trigger a row.
            triggers = [[trigger] for row in rows for trigger in row[1:]]
            _insert(workflow, address, triggers, [_payload(row) for row in triggers])
        if stored and not address.checkpoint_ns and workflow.newest_ts > (address.thread_ts or ""):
            writes_came_late.send(None, workflow=workflow, thread_ts=address.thread_ts, channels=channels)
        if halts and not address.checkpoint_ns:
            task_halted.send(None, workflow=workflow, thread_ts=address.thread_ts, writes=writes)


def _insert_without_lock(
    owner_id: Any, address: Address, rows: list[list[Write]], payloads: list[Payload]
) -> bool:
    """The usual case on PostgreSQL is one statement and no chunks. Gives whether it stored every row."""
    if not connections.is_postgres() or not 0 < len(rows) <= _MOST_IN_ONE_STATEMENT:
        return False
    params = {"owner_id": owner_key(owner_id), "thread_id": address.thread_id, **_checkpoint(address)}
    params["thread_key"] = deletions.thread_key(owner_id, address.thread_id)
    params["top_ts"] = None if address.checkpoint_ns else address.thread_ts
    for n, (row, payload) in enumerate(zip(rows, payloads, strict=True)):
        if payload.needs_chunks:
            return False
        columns = _columns(row, codec.to_row(payload.data))
        params.update({f"{name}{n}": value for name, value in columns.items()})
    stored = statements.query(queries.insert_writes(len(rows)), params)
    for (workflow_id,) in stored[:1]:
        logs.note_workflow(workflow_id)
    return len(stored) == len(rows)


def _insert(workflow: Workflow, address: Address, rows: list[list[Write]], payloads: list[Payload]) -> int:
    """Gives the number of rows that were stored."""
    place = {"workflow_id": workflow.pk, **_checkpoint(address)}
    stored = to_rows(workflow, payloads)
    new = [{**place, **_columns(row, data)} for row, data in zip(rows, stored, strict=True)]
    return len(statements.insert_rows(CheckpointWrite, new, queries.ON_WRITE_CONFLICT))


def _payload(row: list[Write]) -> Payload:
    """A message or a few are likely new. A longer list is the whole conversation again."""
    is_reply = row[0].channel in options.MESSAGE_CHANNELS and not is_long_list(row[0].item)
    return Payload(packed(row), likely_new=is_reply)


def _checkpoint(address: Address) -> dict[str, Any]:
    return {"lineage": lineage_of(address.checkpoint_ns), "thread_ts": pack_id(address.thread_ts or "")}


def _columns(row: list[Write], data: bytes) -> dict[str, Any]:
    first = row[0]
    return {"task_id": pack_id(first.task_id), "idx": first.idx, "channel": first.channel, "data": data}


def _check(address: Address, writes: Sequence[Write]) -> None:
    if not address.thread_ts:
        raise Invalid("Pending writes need the id of their checkpoint.", field="thread_ts")
    limits.check_thread_id(address.thread_id)
    limits.check_namespace(address.checkpoint_ns)
    limits.check_name("thread_ts", address.thread_ts)
    limits.check_checkpoint_size(sum(len(write.item) for write in writes))
    for write in writes:
        limits.check_name("task", write.task_id)
        limits.check_name("channel", write.channel + write.task_path, None)
        if not -(2**31) <= write.idx < 2**31:
            raise Invalid("idx does not fit in 32 bits.", field="idx")
