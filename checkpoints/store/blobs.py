"""Deciding which blobs a checkpoint needs, and storing them."""

from dataclasses import dataclass, field

from checkpoints.encoding import codec
from checkpoints.errors import BrokenChain
from checkpoints.models import NO_BLOB, OWN_HEADER, BlobSource, CheckpointBlob, CheckpointHeader
from checkpoints.store import queries
from checkpoints.store.fold import fold_each, members
from checkpoints.store.reader import Reader
from threadfold.edits import WHOLE, diff, weight_of
from threadfold.values import NONE, State, pack
from workflows.db import statements

# A channel is stored whole again once reading its blobs costs this much more than reading its value.
_MAX_WEIGHT_RATIO = 2
_WEIGHT_SLACK = 8192
_ROW_WEIGHT = 96


@dataclass
class Base:
    """The parent of the checkpoint being written."""

    header: CheckpointHeader | None = None
    values: State = field(default_factory=dict)  # of every channel, alive or not
    alive: list[str] = field(default_factory=list)
    errors: dict[str, BrokenChain] = field(default_factory=dict)

    @classmethod
    def read(cls, reader: Reader, header: CheckpointHeader) -> "Base":
        if not header.has_blobs:
            values = reader.legacy(header)
            return cls(header, values, list(values))
        values, errors = fold_each(header, header.contents.sources)
        return cls(header, values, members(header), errors)

    @property
    def state(self) -> State:
        return {channel: self.values[channel] for channel in self.alive if channel in self.values}


@dataclass
class Blobs:
    sources: dict[str, BlobSource] = field(default_factory=dict)
    rows: list[tuple[int | None, int, str, bytes]] = field(default_factory=list)

    def store(self, workflow_id: int, header_id: int) -> None:
        statements.insert_later(queries.INSERT_BLOBS, [(workflow_id, header_id, *row) for row in self.rows])


def derive(base: Base, values: State, superseded: State) -> Blobs:
    """The blobs that lead from `base` to `values`.

    A channel that returns after a deletion is diffed against its last value, like any other. The edit
    gives the new value exactly, and a `DeltaChannel`'s snapshots then cost only what they add.
    """
    blobs = Blobs(dict(base.header.contents.sources) if base.header else {})
    for channel, value in values.items():
        source = blobs.sources.get(channel)
        edit = diff(base.values.get(channel) if source else None, value)
        if edit is None:
            continue
        if value == NONE:
            blobs.sources[channel] = BlobSource(NO_BLOB, 0)
            continue
        whole = weight_of(value)
        weight = source.weight + len(pack(edit)) + _ROW_WEIGHT if source and edit[0] != WHOLE else None
        if source and weight and weight <= _MAX_WEIGHT_RATIO * whole + _WEIGHT_SLACK:
            blobs.rows.append((source.header_id, edit[0], channel, codec.encode(edit)))
            blobs.sources[channel] = BlobSource(OWN_HEADER, weight)
        else:
            blobs.rows.append((None, WHOLE, channel, codec.encode([WHOLE, value])))
            blobs.sources[channel] = BlobSource(OWN_HEADER, whole)
    for channel, added in superseded.items():
        blobs.rows.append(
            (None, int(CheckpointBlob.Action.SUPERSEDED_APPEND), channel, codec.encode([WHOLE, added]))
        )
    return blobs


def encode_body(header: CheckpointHeader, **changes: object) -> bytes:
    fields, metadata, sources = header.contents._replace(**changes)  # type: ignore[arg-type]
    return codec.encode([fields, metadata, {channel: tuple(source) for channel, source in sources.items()}])
