"""Storing the chunks that a workflow lacks, and deleting those that it no longer uses.

Call all of this with the workflow locked.
"""

import zlib
from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import Model

from checkpoints.encoding import codec
from checkpoints.encoding.codec import ChunkList
from checkpoints.models import CheckpointBlob, CheckpointChunk, CheckpointWrite
from checkpoints.store import queries
from checkpoints.store.chunks.reading import cache_key, listed_in
from threadfold import chunks
from threadfold.cache import cache
from threadfold.chunks import Chunk
from workflows.db import statements
from workflows.db.batches import batches
from workflows.models import Workflow

_BYTES_PER_DIGEST = 160  # in the cache
_LARGE_IF_NEW = 128 * 1024
_HEAD_BYTES = 128


@dataclass
class _Checked:
    """The chunks of a workflow that this process has stored, or has found sound."""

    generation: int
    numbers: dict[bytes, int] = field(default_factory=dict)  # by digest
    newest: tuple[int, bytes] = (0, b"")  # the highest number, and its digest


class Payload(NamedTuple):
    """The msgpack of a blob or of a pending write."""

    data: bytes
    likely_new: bool = False

    @property
    def needs_chunks(self) -> bool:
        """Bytes that are new, such as a tool's result, compress far better whole than in small pieces."""
        return len(self.data) > (_LARGE_IF_NEW if self.likely_new else chunks.LARGE)


def to_rows(workflow: Workflow, payloads: Sequence[Payload]) -> list[bytes]:
    """Each payload as its row holds it: a small one compressed, and a large one as a list of chunks."""
    large = [payload.data for payload in payloads if payload.needs_chunks]
    lists = iter(_chunk_lists(workflow, large) if large else ())
    return [codec.to_row(next(lists) if payload.needs_chunks else payload.data) for payload in payloads]


def _chunk_lists(workflow: Workflow, payloads: list[bytes]) -> list[ChunkList]:
    # A value that grows changes in its first bytes, which hold its length, and in its last. Those are
    # seldom shared, so they stay in the row.
    middles = []
    for payload in payloads:
        rest = payload[_HEAD_BYTES:]
        cuts = chunks.cut(rest)
        middles.append((rest, cuts if cuts[-1].children else cuts[:-1]))
    numbers = save(workflow, middles)
    return [
        ChunkList(
            [numbers[chunk.digest] for chunk in cuts],
            zlib.crc32(payload),
            head=payload[:_HEAD_BYTES],
            tail=rest[cuts[-1].end :],
        )
        for payload, (rest, cuts) in zip(payloads, middles, strict=True)
    ]


def save(workflow: Workflow, sources: Sequence[tuple[bytes, Sequence[Chunk]]]) -> Mapping[bytes, int]:
    """Make sure that the chunks of each of these byte strings are stored, and give their numbers by digest.

    A new row must not lean on a damaged chunk. So a process compares a stored chunk with its bytes the
    first time that it shares it, and mends it if they differ.
    """
    checked, last = _recall(workflow)
    knows_all = len(checked.numbers) == last  # as a thread's only writer does
    unchecked = {
        chunk.digest: (source, chunk)
        for source, cuts in sources
        for chunk in chunks.unknown(cuts, checked.numbers)
    }
    if not unchecked:
        return checked.numbers
    rows = statements.query_among(queries.CHUNKS_BY_DIGEST, [workflow.pk], [] if knows_all else [*unchecked])
    stored = {digest: (number, data) for digest, number, data in rows}
    found: dict[bytes, int] = {}
    numbers = ChainMap(found, checked.numbers)
    new: list[statements.Row] = []
    for digest, (source, chunk) in unchecked.items():
        content = _content(chunk, source, numbers)
        if digest in stored:
            number, data = stored[digest]
            if not _holds(data, content):
                workflow.chunks.filter(number=number).update(data=codec.to_row(content))
        else:
            number = last + len(new) + 1
            row = {"workflow_id": workflow.pk, "number": number, "digest": digest}
            new.append({**row, "data": codec.to_row(content)})
        found[digest] = number
    statements.insert_rows_later(CheckpointChunk, new)
    transaction.on_commit(partial(_remember, workflow.pk, checked, found))
    return numbers


def _content(chunk: Chunk, source: bytes, numbers: Mapping[bytes, int]) -> bytes | ChunkList:
    data = memoryview(source)[chunk.start : chunk.end]
    if not chunk.children:
        return bytes(data)
    return ChunkList([numbers[child.digest] for child in chunk.children], zlib.crc32(data))


def _holds(stored: bytes, content: bytes | ChunkList) -> bool:
    with suppress(ValueError):
        return codec.from_row(stored) == content
    return False


def _recall(workflow: Workflow) -> tuple[_Checked, int]:
    """What this process has checked, and the workflow's highest chunk number."""
    checked = cache.get(cache_key(workflow.pk)) or _Checked(workflow.generation)
    number, digest = checked.newest
    params = {"workflow_id": workflow.pk, "number": number}
    [(last, stored_digest)] = statements.query(queries.LAST_NUMBER_AND_A_DIGEST, params)
    # A failover can lose the last commits and keep the generation, so the newest chunk is looked for.
    still_true = checked.generation == workflow.generation and stored_digest == digest
    return checked if still_true else _Checked(workflow.generation), last


def _remember(workflow_id: int, checked: _Checked, found: dict[bytes, int]) -> None:
    checked.newest = max(checked.newest, *((number, digest) for digest, number in found.items()))
    checked.numbers.update(found)
    cache.keep(cache_key(workflow_id), checked, len(checked.numbers) * _BYTES_PER_DIGEST)


def delete_unused(workflow: Workflow) -> bool:
    """Delete the chunks that no blob or pending write needs. Gives whether there were any."""
    groups = dict(_lists(CheckpointChunk, "number", workflow))
    rows = (*_lists(CheckpointBlob, "id", workflow), *_lists(CheckpointWrite, "id", workflow))
    used: set[int] = set()
    found = listed_in(data for _, data in rows)
    while found := found - used:
        used |= found
        found = listed_in(groups[number] for number in found if number in groups)
    unused = set(workflow.chunks.values_list("number", flat=True)) - used
    for batch in batches(unused, 1000):
        workflow.chunks.filter(number__in=batch).delete()
    if unused:
        workflow.void_caches()
    return bool(unused)


def _lists(model: type[Model], key: str, workflow: Workflow) -> list[tuple[Any, ...]]:
    """The key and the data of a table's rows that list chunks."""
    sql = queries.CHUNK_LISTS.format(table=model._meta.db_table, key=key)
    return statements.query(sql, [workflow.pk, bytes([codec.CHUNKS])])
