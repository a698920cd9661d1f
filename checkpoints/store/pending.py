"""Storing pending writes."""

from collections.abc import Iterable, Sequence
from typing import Any

from django.db import IntegrityError
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT

from checkpoints.encoding import codec
from checkpoints.encoding.fields import pack_id
from checkpoints.errors import Invalid, NotFound
from checkpoints.models import lineage_of
from checkpoints.store import queries
from checkpoints.store.signals import task_halted
from checkpoints.store.writer import find_workflow, owner_key
from threadfold.records import Address, Write
from threadfold.values import NONE
from workflows import limits, logs
from workflows.db import connections, statements
from workflows.models import Workflow


def write_pending(owner_id: Any, address: Address, writes: Sequence[Write], *, create: bool = True) -> None:
    """Store a checkpoint's pending writes in one transaction. The checkpoint need not exist yet."""
    thread_id, checkpoint_ns, thread_ts = address
    if not thread_ts:
        raise Invalid("Pending writes need the id of their checkpoint.", field="thread_ts")
    _check(address, writes)
    rows = _grouped(writes)
    halts = {write.channel for write in writes} & {INTERRUPT, ERROR}
    place = (lineage_of(checkpoint_ns), pack_id(thread_ts), owner_key(owner_id), thread_id)
    one_statement = not halts and connections.is_postgres() and len(rows) <= statements.ROWS_PER_INSERT
    try:
        if one_statement and _insert(place, rows):
            return
        with connections.writing():
            workflow_id = find_workflow(owner_id, thread_id)
            if workflow_id is None and create:
                workflow_id = Workflow.objects.for_thread(owner_id, thread_id)[0].pk
            if workflow_id is None:
                raise NotFound("The workflow has been deleted.")
            workflow = Workflow.objects.locked(workflow_id) if halts and not checkpoint_ns else None
            if not _insert(place, rows):  # some were here already, perhaps without their triggers
                _insert(place, [[trigger] for row in rows for trigger in row[1:]])
            if workflow:
                task_halted.send(None, workflow=workflow, thread_ts=thread_ts, channels=halts)
    except IntegrityError:
        raise NotFound("The workflow has been deleted.") from None


def _grouped(writes: Iterable[Write]) -> list[list[Write]]:
    """A trigger only names the next node. It shares the row of the write before it, which halves the rows."""
    distinct: dict[tuple[str, int], Write] = {}  # a statement may name a row only once
    for write in writes:
        if write.idx < 0 or (write.task_id, write.idx) not in distinct:
            distinct[write.task_id, write.idx] = write
    rows: list[list[Write]] = []
    for write in distinct.values():
        is_trigger = write.item == NONE and write.channel.startswith("branch:to:")
        if is_trigger and rows and rows[-1][0][:2] == write[:2] and 0 <= rows[-1][0].idx < write.idx:
            rows[-1].append(write)
        else:
            rows.append([write])
    return rows


def _insert(place: tuple[int, bytes, Any, str], rows: list[list[Write]]) -> bool:
    """Gives whether every row was stored."""
    values = []
    for first, *triggers in rows:
        data = codec.encode([first.item, first.task_path, [(each.idx, each.channel) for each in triggers]])
        values.append((pack_id(first.task_id), first.idx, first.channel, data))
    stored = statements.insert(queries.INSERT_WRITES, values, place)
    for (workflow_id,) in stored[:1]:
        logs.note_workflow(workflow_id)
    return len(stored) == len(rows)


def _check(address: Address, writes: Sequence[Write]) -> None:
    limits.check_thread_id(address.thread_id)
    limits.check_namespace(address.checkpoint_ns)
    limits.check_name("thread_ts", address.thread_ts or "")
    limits.check_checkpoint_size(sum(len(write.item) for write in writes))
    for write in writes:
        limits.check_name("task", write.task_id)
        limits.check_name("channel", write.channel + write.task_path, None)
        if not -(2**31) <= write.idx < 2**31:
            raise Invalid("idx does not fit in 32 bits.", field="idx")
