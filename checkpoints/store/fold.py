"""Rebuilding values from blobs."""

from collections.abc import Collection
from itertools import takewhile

from checkpoints.models import NO_BLOB, CheckpointBlob, CheckpointHeader
from checkpoints.store import queries
from checkpoints.store.chunks.reading import Payloads
from threadfold.edits import WHOLE, apply
from threadfold.errors import BrokenChain
from threadfold.values import NONE, State, Value
from workflows.db import connections, statements

SUPERSEDED = int(CheckpointBlob.Action.SUPERSEDED_APPEND)
_Chain = list[tuple[int, bytes]]  # header ids and blobs, newest first


def members(header: CheckpointHeader) -> list[str]:
    """The channels that have blobs and are in the header's membership. `NULL` filters nothing."""
    sources = header.contents.sources
    return [
        channel
        for channel in (sources if header.channel_keys is None else header.channel_keys)
        if channel in sources
    ]


def fold(header: CheckpointHeader, channels: Collection[str], payloads: Payloads | None = None) -> State:
    """The values of `channels`, whatever the membership says."""
    values, errors = fold_each(header, channels, payloads)
    for error in errors.values():
        raise error
    return values


def unlisted(header: CheckpointHeader) -> State:
    """The values that a checkpoint's own blobs give to channels outside its membership."""
    own = [channel for channel, source in header.contents.sources.items() if source.header_id == header.pk]
    return fold(header, [c for c in own if header.channel_keys is not None and c not in header.channel_keys])


def fold_each(
    header: CheckpointHeader, channels: Collection[str], payloads: Payloads | None = None
) -> tuple[State, dict[str, BrokenChain]]:
    """The values of those `channels` that can be read, and what is wrong with the others."""
    payloads = payloads or Payloads(header.workflow_id)
    chains = _chains(header, [c for c in channels if header.contents.sources[c].header_id != NO_BLOB])
    payloads.prefetch(data for chain in chains.values() for _, data in chain)
    values, errors = {}, {}
    for channel in channels:
        try:
            chain = chains.get(channel)
            values[channel] = NONE if chain is None else _fold_chain(header, channel, chain, payloads)
        except BrokenChain as error:
            errors[channel] = error
    return values, errors


def _chains(header: CheckpointHeader, channels: list[str]) -> dict[str, _Chain]:
    if not channels:
        return {}
    params: dict[str, object] = {"workflow_id": header.workflow_id, "superseded": SUPERSEDED}
    for n, channel in enumerate(channels):
        params.update({f"header_id{n}": header.contents.sources[channel].header_id, f"channel{n}": channel})
    chains: dict[str, _Chain] = {channel: [] for channel in channels}
    header_ids, headers_found = set(), 0
    sql = queries.chains(connections.current().vendor, len(channels))
    for channel, header_id, data, count in statements.query(sql, params):
        chains[channel].append((header_id, data))
        header_ids.add(header_id)
        headers_found = count
    if headers_found == len(header_ids):
        return chains
    # A blob whose header is gone counts as lost, so its chain ends there.
    stored = set(header.workflow.headers.values_list("pk", flat=True))
    return {c: list(takewhile(lambda blob: blob[0] in stored, chain)) for c, chain in chains.items()}


def _fold_chain(header: CheckpointHeader, channel: str, chain: _Chain, payloads: Payloads) -> Value:
    value = None
    for header_id, data in reversed(chain):
        try:
            edit = payloads.unpacked(data)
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
