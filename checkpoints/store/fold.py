"""Rebuilding values from blobs."""

from collections.abc import Collection
from itertools import takewhile

from checkpoints.encoding import codec
from checkpoints.errors import BrokenChain
from checkpoints.models import NO_BLOB, CheckpointHeader
from checkpoints.store import queries
from threadfold.edits import WHOLE, apply
from threadfold.values import NONE, State, Value
from workflows.db import connections, statements

_Chain = list[tuple[int, bytes]]  # header ids and blobs, newest first


def members(header: CheckpointHeader) -> list[str]:
    """The channels that have blobs and are in the header's membership. `NULL` filters nothing."""
    sources = header.contents.sources
    return [
        channel
        for channel in (sources if header.channel_keys is None else header.channel_keys)
        if channel in sources
    ]


def fold(header: CheckpointHeader, channels: Collection[str]) -> State:
    """The values of `channels`, whatever the membership says."""
    values, errors = fold_each(header, channels)
    for error in errors.values():
        raise error
    return values


def unlisted(header: CheckpointHeader) -> State:
    """The values that a checkpoint's own blobs give to channels outside its membership."""
    own = [channel for channel, source in header.contents.sources.items() if source.header_id == header.pk]
    return fold(header, [c for c in own if header.channel_keys is not None and c not in header.channel_keys])


def fold_each(header: CheckpointHeader, channels: Collection[str]) -> tuple[State, dict[str, BrokenChain]]:
    """The values of those `channels` that can be read, and what is wrong with the others."""
    sources = header.contents.sources
    chains: dict[str, _Chain] = {c: [] for c in channels if sources[c].header_id != NO_BLOB}
    if chains:
        starts = [each for channel in chains for each in (sources[channel].header_id, channel)]
        sql = queries.chains(connections.current().vendor, len(chains))
        rows = statements.query(sql, [*starts, header.workflow_id])
        for channel, header_id, data, _ in rows:
            chains[channel].append((header_id, data))
        if rows and rows[0][3] < len({row[1] for row in rows}):  # a blob without its header counts as lost
            stored = set(header.workflow.headers.values_list("pk", flat=True))
            chains = {
                c: list(takewhile(lambda blob: blob[0] in stored, chain)) for c, chain in chains.items()
            }
    values, errors = {}, {}
    for channel in channels:
        try:
            values[channel] = _fold_chain(header, channel, chains[channel]) if channel in chains else NONE
        except BrokenChain as error:
            errors[channel] = error
    return values, errors


def _fold_chain(header: CheckpointHeader, channel: str, chain: _Chain) -> Value:
    value = None
    for header_id, data in reversed(chain):
        try:
            edit = codec.decode(data)
            if value is None and edit[0] != WHOLE:
                break
            value = apply(value, edit, in_place=True)
        except ValueError as error:
            thread_ts = header.workflow.headers.get(pk=header_id).thread_ts
            raise header.broken(
                f"the blob of {channel!r} at checkpoint {thread_ts} is damaged ({error})"
            ) from None
    if value is None:
        oldest = header.workflow.headers.get(pk=chain[-1][0]) if chain else header
        raise header.broken(
            f"a blob of {channel!r} or its header is missing, at checkpoint {oldest.thread_ts} or before "
            f"(its parent is {oldest.parent_ts})"
        )
    return value
