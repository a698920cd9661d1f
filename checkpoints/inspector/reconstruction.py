"""What `CheckpointHeader.objects.state` and `.changes` give: the reader's answers as plain JSON."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from checkpoints.encoding.json import plain, plain_fields
from checkpoints.inspector import trace
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from workflows.consistency import consistent_read
from workflows.db.connections import with_db_connection
from workflows.flags import Flag
from workflows.models import Workflow


@with_db_connection
def state(
    workflow: Workflow, thread_ts: str | None, checkpoint_ns: str, channels: Collection[str] | None
) -> dict[str, Any]:
    if isinstance(channels, str):
        raise TypeError("Pass a list of channels, not one name.")

    def read() -> dict[str, Any]:
        reader = Reader(workflow)
        header = reader.get(thread_ts, checkpoint_ns) if thread_ts else reader.find(None, checkpoint_ns)
        return plain_fields(reader.values(header, channels)) if header else {}

    return consistent_read(workflow, read)


@with_db_connection
def changes(workflow: Workflow, head: str | None) -> dict[str, list[dict[str, Any]]]:
    def read() -> dict[str, list[dict[str, Any]]]:
        reader = Reader(workflow, Flag.READ_TRACE)
        return by_channel(plain_changes(reader, reader.head(head)))

    return consistent_read(workflow, read)


def plain_changes(reader: Reader, head: CheckpointHeader | None) -> Iterator[dict[str, Any]]:
    for change in trace.changes(reader, head) if head else ():
        yield {**change._asdict(), "value": plain(change.value)}


def by_channel(changes: Iterable[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    grouped: dict[str, list[dict[str, Any]]] = {}
    for change in changes:
        grouped.setdefault(change.pop("channel"), []).append(change)
    return grouped
