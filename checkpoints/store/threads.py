"""Finding a workflow as a saver names it: by its owner and its `thread_id`."""

from typing import Any

from checkpoints.models import CheckpointHeader, lineage_of
from checkpoints.store import queries
from threadfold.errors import NotFound
from threadfold.records import Address
from workflows import limits, logs
from workflows.db import connections, statements
from workflows.models import Workflow


def owner_key(owner_id: Any) -> Any:
    """A user's primary key as raw SQL needs it. It may be a UUID."""
    return Workflow._meta.get_field("owner").get_db_prep_value(owner_id, connections.current())


def find_thread(owner_id: Any, thread_id: str) -> int | None:
    limits.check_thread_id(thread_id)
    rows = statements.query(queries.WORKFLOW_ID, {"owner_id": owner_key(owner_id), "thread_id": thread_id})
    return rows[0][0] if rows else None


def find_header(owner_id: Any, address: Address) -> CheckpointHeader | None:
    """The header at an address, with its workflow as it was at the same moment."""
    thread = {"owner_id": owner_key(owner_id), "thread_id": address.thread_id}
    place = {"lineage": lineage_of(address.checkpoint_ns), "thread_ts": address.thread_ts}
    for row in statements.named(queries.header_of_thread(bool(address.thread_ts)), {**thread, **place}):
        header = statements.instance(CheckpointHeader, row)
        known = {"id": row["workflow_id"], "generation": row["generation"], **thread}
        header.workflow = statements.instance(Workflow, known)
        logs.note_workflow(header.workflow_id)
        return header
    return None


def locked_thread(owner_id: Any, thread_id: str, *, create: bool) -> Workflow:
    """The workflow, with its other writers held off until the transaction ends."""
    params = {"owner_id": owner_key(owner_id), "thread_id": thread_id}
    while not (rows := statements.named(queries.lock_workflow(connections.current().vendor), params)):
        create_thread(owner_id, thread_id, allowed=create)
    logs.note_workflow(rows[0]["id"])
    return statements.instance(Workflow, rows[0])


def create_thread(owner_id: Any, thread_id: str, *, allowed: bool) -> None:
    """A saver's write makes its workflow, also just after a deletion. Other writers were given theirs."""
    if not allowed:
        raise NotFound("The workflow has been deleted.")
    Workflow.objects.for_thread(owner_id, thread_id)
