"""Deciding which blobs a checkpoint needs."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from checkpoints.models import NO_BLOB, OWN_HEADER, BlobSource, CheckpointHeader
from checkpoints.store.chunks.writing import Payload, to_rows
from checkpoints.store.fold import SUPERSEDED, fold_each, members
from checkpoints.store.reader import Reader
from threadfold.edits import WHOLE, diff, only_appends, weight_of
from threadfold.errors import BrokenChain
from threadfold.values import NONE, State, pack
from workflows.conf import options
from workflows.models import Workflow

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


def cache_key(workflow: Workflow, header_id: int | None, thread_ts: str | None) -> Hashable:
    """Under it, the cache holds a checkpoint that this process has written, as a `Base`."""
    return ("base", workflow.generation, header_id, thread_ts)


class _NewBlob(NamedTuple):
    channel: str
    action: int
    previous_id: int | None
    edit: Payload


@dataclass
class Blobs:
    sources: dict[str, BlobSource] = field(default_factory=dict)
    new: list[_NewBlob] = field(default_factory=list)

    def rows(self, workflow: Workflow, header_id: int) -> list[dict[str, Any]]:
        """The rows to insert. This stores the chunks that they need."""
        stored = to_rows(workflow, [blob.edit for blob in self.new])
        return [
            {
                "workflow_id": workflow.pk,
                "header_id": header_id,
                "previous_id": blob.previous_id,
                "action": blob.action,
                "channel": blob.channel,
                "data": data,
            }
            for blob, data in zip(self.new, stored, strict=True)
        ]


def derive(base: Base, values: State, superseded: State, channel_keys: list[str] | None) -> Blobs:
    """The blobs that lead from `base` to `values`.

    A channel that returns after a deletion is diffed against its last value, like any other. The edit
    gives the new value exactly, and a `DeltaChannel`'s snapshots then cost only what they add.
    """
    inherited = base.header.contents.sources if base.header else {}
    # A channel that `values` lacks is passed on only where the membership hides it.
    hidden = set() if channel_keys is None else inherited.keys() - channel_keys
    blobs = Blobs({c: source for c, source in inherited.items() if c in values or c in hidden})
    for channel, value in values.items():
        source = blobs.sources.get(channel)
        edit = diff(base.values.get(channel) if source else None, value)
        if edit is None:
            continue
        if value == NONE:
            blobs.sources[channel] = BlobSource(NO_BLOB, 0)
            continue
        whole_weight = weight_of(value)
        if source and edit[0] != WHOLE:
            packed = pack(edit)
            weight = source.weight + len(packed) + _ROW_WEIGHT
            if weight <= _MAX_WEIGHT_RATIO * whole_weight + _WEIGHT_SLACK:
                adds_messages = channel in options.MESSAGE_CHANNELS and only_appends(edit)
                payload = Payload(packed, likely_new=adds_messages)
                blobs.new.append(_NewBlob(channel, edit[0], source.header_id, payload))
                blobs.sources[channel] = BlobSource(OWN_HEADER, weight)
                continue
        blobs.new.append(_NewBlob(channel, WHOLE, None, Payload(pack([WHOLE, value]))))
        blobs.sources[channel] = BlobSource(OWN_HEADER, whole_weight)
    for channel, added in superseded.items():
        blobs.new.append(_NewBlob(channel, SUPERSEDED, None, Payload(pack([WHOLE, added]))))
    return blobs
