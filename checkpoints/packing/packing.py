"""Replacing an idle workflow's rows by an archive."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from checkpoints.encoding import codec
from checkpoints.models import ArchivePart, CheckpointHeader
from checkpoints.packing import archive, tables
from checkpoints.packing.archive import Part
from checkpoints.packing.columns import CONTENT_COLUMNS
from checkpoints.packing.unpacking import read_part
from threadfold.errors import BrokenChain
from workflows.db import connections
from workflows.models import SearchState, Workflow
from workflows.search.updating import catch_up

# A part ends once its rows pass this size, uncompressed. That bounds the memory of packing and unpacking.
PART_BYTES = 16 * 2**20
_ROW_OVERHEAD = 200


class Packed(NamedTuple):
    """Bytes of data before and after, without the database's own overhead."""

    row_bytes: int
    archive_bytes: int


def idle_workflows(days: float) -> QuerySet[Workflow]:
    """Those that are not packed or running, and to which nothing has been written for this long."""
    idle = Workflow.objects.filter(packed=False, updated_at__lte=timezone.now() - timedelta(days=days))
    return idle.exclude(status=Workflow.Status.RUNNING).exclude(write_count=0)


def pack(workflow_id: int, among: QuerySet[Workflow], *, dry_run: bool = False) -> Packed | None:
    """Pack a workflow in one transaction, unless it is no longer `among` these once it is locked.

    A workflow with a row that cannot be read raises `BrokenChain`, and stays as it is.
    """
    wanted = among.filter(pk=workflow_id, packed=False)
    catch_up(wanted)  # so that searches and lists need not open the archive
    with connections.write_transaction():
        # Stronger than a writer's lock: it also holds off the pending writes that do not take that.
        workflow = wanted.select_for_update(of=["self"]).first()
        if workflow is None:
            return None
        sizes = [_store(part, row_bytes) for part, row_bytes in _parts(workflow_id)]
        if dry_run:
            transaction.set_rollback(True)
        else:
            _replace_rows(workflow)
    return Packed(*map(sum, zip(*sizes, strict=True)))


def _parts(workflow_id: int) -> Iterator[tuple[Part, int]]:
    """Each part, with the bytes of data that its rows take in their tables."""
    part, size, row_bytes = Part(workflow_id, 1, False, {}), 0, 0
    for rows in tables.rows_of(workflow_id):
        table = rows.model._meta.db_table
        for row in tables.read(rows):
            if size >= PART_BYTES:
                yield part, row_bytes
                part, size, row_bytes = Part(workflow_id, part.number + 1, False, {}), 0, 0
            columns = part.tables.setdefault(table, {})
            size += _ROW_OVERHEAD
            for name, value in row.items():
                if name in CONTENT_COLUMNS:
                    content = _content(table, value)
                    size += max(len(content), len(value))
                    row_bytes += len(value)
                    columns.setdefault(name, []).append(content)
                else:
                    columns.setdefault(name, []).append(value)
    yield part._replace(is_last=True), row_bytes


def _content(table: str, stored: bytes) -> bytes | codec.ChunkList:
    try:
        return codec.from_row(stored)
    except ValueError as error:
        raise BrokenChain(f"A row of {table} is damaged ({error}). `verify` names its checkpoint.") from None


def _store(part: Part, row_bytes: int) -> Packed:
    """Store a part, read it back from the database, and compare."""
    headers = part.tables.get(CheckpointHeader._meta.db_table, {})
    stored = ArchivePart.objects.create(
        workflow_id=part.workflow_id,
        number=part.number,
        row_bytes=row_bytes,
        checkpoints=len(headers.get("id", ())),
        branches=len(part.tables.get("chat_strand", {}).get("id", ())),
        full_size=sum(headers.get("full_size", ())),
        oldest_ts=min(headers.get("thread_ts", ()), default=None),
        newest_ts=max(headers.get("thread_ts", ()), default=None),
        highest_id=max((max(rows.get("id", [0])) for rows in part.tables.values()), default=0),
        data=archive.encode(part),
    )
    if read_part(part.workflow_id, part.number) != part:
        raise BrokenChain("Its archive did not read back as its rows are, so nothing was changed.")
    return Packed(row_bytes, len(stored.data))


def _replace_rows(workflow: Workflow) -> None:
    for rows in tables.rows_of(workflow.pk):
        rows.delete()
    indexed = SearchState.objects.filter(workflow=workflow, generation=workflow.generation)
    workflow.set_fields(packed=True)
    workflow.void_caches()
    indexed.update(generation=workflow.generation)  # no word has gone, so the index need not start over
