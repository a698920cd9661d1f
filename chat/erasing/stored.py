"""The values that checkpoints hold, to be searched for a message's words."""

from collections.abc import Iterator
from typing import NamedTuple

from checkpoints.models import CheckpointHeader
from checkpoints.store.fold import unlisted
from checkpoints.store.reader import Reader, Step
from threadfold.values import Value, content_of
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
    header, before = step.header, step.before or {}
    yield "its metadata", [item for key, item in header.contents.metadata.items() if key != "source"]
    for channel, value in step.state.items():
        old, new = content_of(before.get(channel, [])), content_of(value)
        if isinstance(old, list) and isinstance(new, list) and new[: len(old)] == old:
            yield repr(channel), new[len(old) :]
        elif new != old:
            yield repr(channel), new
    legacy = reader.legacy(header) if header.has_legacy and header.has_blobs else {}
    for values in (step.superseded, unlisted(header), legacy):
        yield from ((repr(channel), value) for channel, value in values.items())
