"""Deciding which blobs a checkpoint needs, and storing them."""

from dataclasses import dataclass, field

from checkpoints import _codec, _sql
from checkpoints._edits import WHOLE, diff, weight_of
from checkpoints._fold import fold_each, members
from checkpoints._reconstruction import Reader
from checkpoints._values import NONE, State, pack
from checkpoints.errors import BrokenChain
from checkpoints.models import _NONE, _OWN, CheckpointBlob, CheckpointHeader, _Source
from workflows import _statements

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
        values, errors = fold_each(header, header._body.sources)
        return cls(header, values, members(header), errors)

    @property
    def state(self) -> State:
        return {channel: self.values[channel] for channel in self.alive if channel in self.values}


@dataclass
class Blobs:
    sources: dict[str, _Source] = field(default_factory=dict)
    rows: list[tuple[int | None, int, str, bytes]] = field(default_factory=list)

    def store(self, workflow_id: int, header_id: int) -> None:
        _statements.insert_later(_sql.INSERT_BLOBS, [(workflow_id, header_id, *row) for row in self.rows])


def derive(base: Base, values: State, superseded: State) -> Blobs:
    """The blobs that lead from `base` to `values`.

    A channel that returns after a deletion is diffed against its last value, like any other. The edit
    gives the new value exactly, and a `DeltaChannel`'s snapshots then cost only what they add.
    """
    blobs = Blobs(dict(base.header._body.sources) if base.header else {})
    for channel, value in values.items():
        source = blobs.sources.get(channel)
        edit = diff(base.values.get(channel) if source else None, value)
        if edit is None:
            continue
        if value == NONE:
            blobs.sources[channel] = _Source(_NONE, 0)
            continue
        whole = weight_of(value)
        weight = source.weight + len(pack(edit)) + _ROW_WEIGHT if source and edit[0] != WHOLE else None
        if source and weight and weight <= _MAX_WEIGHT_RATIO * whole + _WEIGHT_SLACK:
            blobs.rows.append((source.header_id, edit[0], channel, _codec.encode(edit)))
            blobs.sources[channel] = _Source(_OWN, weight)
        else:
            blobs.rows.append((None, WHOLE, channel, _codec.encode([WHOLE, value])))
            blobs.sources[channel] = _Source(_OWN, whole)
    for channel, added in superseded.items():
        blobs.rows.append(
            (None, int(CheckpointBlob.Action.SUPERSEDED_APPEND), channel, _codec.encode([WHOLE, added]))
        )
    return blobs


def encode_body(header: CheckpointHeader, **changes: object) -> bytes:
    fields, metadata, sources = header._body._replace(**changes)  # type: ignore[arg-type]
    return _codec.encode([fields, metadata, {channel: tuple(source) for channel, source in sources.items()}])
