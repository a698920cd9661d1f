"""The values that checkpoints hold, to be searched for a message's words."""

from collections.abc import Iterator
from typing import NamedTuple

from checkpoints.inspector.trace import changes_at
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader, Step
from threadfold.values import Value
from workflows.db.batches import batches

_BATCH = 200


class Stored(NamedTuple):
    header: CheckpointHeader
    where: str  # as a refusal names it
    value: Value


def stored_values(reader: Reader, headers: list[CheckpointHeader]) -> Iterator[Stored]:
    for step in reader.walk(headers, strict=False):
        if not step.error:
            yield from (Stored(step.header, where, value) for where, value in _stored_with(reader, step))


def pending_values(reader: Reader, headers: list[CheckpointHeader]) -> Iterator[Stored]:
    for batch in batches(headers, _BATCH):
        writes = reader.writes(batch)
        for header in batch:
            for write in writes[header.pk]:
                yield Stored(header, f"a pending write to {write.channel!r}", write.item)


def _stored_with(reader: Reader, step: Step) -> Iterator[tuple[str, Value]]:
    """What a checkpoint's rows hold, without most of what its parent's hold too."""
    header = step.header
    yield "its metadata", [item for key, item in header.contents.metadata.items() if key != "source"]
    yield from ((repr(change.channel), change.value) for change in changes_at(step))
    if header.has_legacy and header.has_blobs:
        yield from ((repr(channel), value) for channel, value in reader.legacy(header).items())
