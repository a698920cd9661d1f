"""Finding a workflow as a saver names it: by its owner and its `thread_id`. It is unpacked on the way."""

from typing import Any, NamedTuple

from checkpoints.encoding.fields import pack_id
from checkpoints.models import CheckpointHeader, lineage_of
from checkpoints.packing.unpacking import unpack, unpack_by_id
from checkpoints.store import queries
from threadfold.errors import NotFound
from threadfold.records import Address
from workflows import limits, logs
from workflows.db import connections, statements
from workflows.models import Workflow


class FoundHeader(NamedTuple):
    header: CheckpointHeader  # with its workflow as it was at the same moment
    may_have_writes: bool


def owner_key(owner_id: Any) -> Any:
    """A user's primary key as raw SQL needs it. It may be a UUID."""
    return Workflow._meta.get_field("owner").get_db_prep_value(owner_id, connections.current())


def find_thread(owner_id: Any, thread_id: str) -> int | None:
    limits.check_name("thread_id", thread_id, None)
    thread = {"owner_id": owner_key(owner_id), "thread_id": thread_id}
    for workflow_id, packed in statements.query(queries.WORKFLOW_OF_THREAD, thread):
        if packed:
            unpack_by_id(workflow_id)
        return int(workflow_id)
    return None


def find_header(owner_id: Any, address: Address) -> FoundHeader | None:
    """The header at an address, in one query."""
    thread = {"owner_id": owner_key(owner_id), "thread_id": address.thread_id}
    place = {"lineage": lineage_of(address.checkpoint_ns), "thread_ts": address.thread_ts}
    sql = queries.header_of_thread(bool(address.thread_ts))
    while (rows := statements.named(sql, {**thread, **place})) and rows[0]["packed"]:
        unpack_by_id(rows[0]["found_id"])
    if not rows or rows[0]["id"] is None:
        return None
    header = statements.instance(CheckpointHeader, rows[0])
    known = {"id": header.workflow_id, "generation": rows[0]["generation"], "packed": False, **thread}
    header.workflow = statements.instance(Workflow, known)
    logs.note_workflow(header.workflow_id)
    return FoundHeader(header, (rows[0]["last_written"] or b"") >= pack_id(header.thread_ts))


def locked_thread(owner_id: Any, thread_id: str, *, create: bool) -> Workflow:
    """The workflow, with its other writers held off until the transaction ends."""
    params = {"owner_id": owner_key(owner_id), "thread_id": thread_id}
    while not (rows := statements.named(queries.lock_workflow(connections.current().vendor), params)):
        create_thread(owner_id, thread_id, allowed=create)
    return opened_for_writing(rows[0])


def opened_for_writing(locked_row: statements.Row) -> Workflow:
    workflow = statements.instance(Workflow, locked_row)
    logs.note_workflow(workflow.pk)
    unpack(workflow)
    return workflow


def create_thread(owner_id: Any, thread_id: str, *, allowed: bool) -> None:
    """A saver's write makes its workflow, also just after a deletion. Other writers were given theirs."""
    if not allowed:
        raise NotFound("The workflow has been deleted.")
    Workflow.objects.for_thread(owner_id, thread_id)


def delete_if_empty(workflow: Workflow) -> None:
    """Delete a workflow that only a refused write has made. It must be locked."""
    was_set_up = workflow.title or workflow.metadata or workflow.external is not None
    if not (was_set_up or workflow.headers.exists() or workflow.writes.exists()):
        workflow.delete()
