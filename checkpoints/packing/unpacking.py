"""Reading an archive, and putting its rows back."""

from collections.abc import Iterator
from functools import partial
from itertools import count

from django.db import transaction

from checkpoints.encoding import codec
from checkpoints.models import CheckpointHeader
from checkpoints.packing import archive, tables
from checkpoints.packing.archive import Part
from threadfold.errors import BrokenChain
from workflows.db import connections, statements
from workflows.models import Workflow

# It also takes the workflow's lock. Of several readers that find it packed, only the first gets a row.
_CLAIM = "UPDATE workflows_workflow SET packed = FALSE WHERE id = %s AND packed RETURNING id"
_PART = "SELECT data FROM checkpoints_archivepart WHERE workflow_id = %s AND number = %s"
_DELETE_PARTS = "DELETE FROM checkpoints_archivepart WHERE workflow_id = %s"


def unpack(workflow: Workflow) -> None:
    """Make sure that a workflow's rows are in their tables. It costs nothing unless `workflow.packed`.

    The workflow may be packed again as soon as its lock is free. That changes its `generation`, so read
    with the lock held or through `consistent_read`.
    """
    if workflow.packed:
        unpack_by_id(workflow.pk)
        # Not sooner, since a rollback leaves it packed.
        transaction.on_commit(partial(setattr, workflow, "packed", False))


def unpack_by_id(workflow_id: int) -> None:
    """The rows come back with the ids that they had. The quota does not apply."""
    with connections.write_transaction():
        if statements.query(_CLAIM, [workflow_id]):
            for part in _parts(workflow_id):
                for table, columns in part.tables.items():
                    tables.insert(table, columns)
            statements.query(_DELETE_PARTS, [workflow_id])


def archived_headers(workflow_id: int) -> Iterator[CheckpointHeader]:
    """A packed workflow's headers, without unpacking it. Call it in a snapshot, or with the lock held."""
    for part in _parts(workflow_id):
        columns = part.tables.get(CheckpointHeader._meta.db_table, {})
        for values in zip(*columns.values(), strict=True):
            row = dict(zip(columns, values, strict=True))
            yield statements.instance(CheckpointHeader, {**row, "body": codec.to_row(row["body"])})


def read_part(workflow_id: int, number: int) -> Part:
    rows = statements.query(_PART, [workflow_id, number])
    try:
        if not rows:
            raise ValueError("it is missing")
        part = archive.decode(rows[0][0])
        if (part.workflow_id, part.number) != (workflow_id, number):
            raise ValueError("it belongs elsewhere")
    except ValueError as error:
        raise BrokenChain(
            f"The archive of workflow {workflow_id} cannot be read: its part {number} is damaged ({error})."
        ) from None
    return part


def _parts(workflow_id: int) -> Iterator[Part]:
    for number in count(1):
        part = read_part(workflow_id, number)
        yield part
        if part.is_last:
            return
