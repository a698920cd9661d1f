"""Storing the chunks that a workflow lacks, and deleting those that it no longer uses.

Call all of this with the workflow locked.
"""

import zlib
from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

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


def needs_chunks(payload: bytes, *, likely_new: bool) -> bool:
    """Bytes that are new, such as a tool's result, compress far better whole than in small pieces."""
    return len(payload) > (_LARGE_IF_NEW if likely_new else chunks.LARGE)


def to_row(workflow: Workflow, payload: bytes, *, likely_new: bool) -> bytes:
    """A payload as its row holds it: a small one compressed, and a large one as a list of chunks."""
    if not needs_chunks(payload, likely_new=likely_new):
        return codec.to_row(payload)
    # A value that grows changes in its first bytes, which hold its length, and in its last. Those are
    # seldom shared, so they stay in the row.
    head, rest = payload[:_HEAD_BYTES], payload[_HEAD_BYTES:]
    cuts = chunks.cut(rest)
    tail = b"" if cuts[-1].children else rest[cuts.pop().start :]
    numbers = save(workflow, rest, cuts)
    return codec.to_row(ChunkList([numbers[chunk.digest] for chunk in cuts], zlib.crc32(payload), head, tail))


def save(workflow: Workflow, payload: bytes, cuts: Sequence[Chunk]) -> Mapping[bytes, int]:
    """Make sure that these chunks of `payload` are stored, and give their numbers by digest.

    A new row must not lean on a damaged chunk. So a process compares a stored chunk with its bytes the
    first time that it shares it, and mends it if they differ.
    """
    checked = _recall(workflow)
    unchecked = {chunk.digest: chunk for chunk in chunks.unknown(cuts, checked.numbers)}
    if not unchecked:
        return checked.numbers
    rows = statements.query_among(queries.CHUNKS_BY_DIGEST, [workflow.pk], list(unchecked))
    stored = {digest: (number, data) for digest, number, data in rows}
    [(last,)] = statements.query(queries.LAST_CHUNK, [workflow.pk])
    found: dict[bytes, int] = {}
    numbers = ChainMap(found, checked.numbers)
    new: list[statements.Row] = []
    for digest, chunk in unchecked.items():
        content = _content(chunk, payload, numbers)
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


def _content(chunk: Chunk, payload: bytes, numbers: Mapping[bytes, int]) -> bytes | ChunkList:
    data = memoryview(payload)[chunk.start : chunk.end]
    if not chunk.children:
        return bytes(data)
    return ChunkList([numbers[child.digest] for child in chunk.children], zlib.crc32(data))


def _holds(stored: bytes, content: bytes | ChunkList) -> bool:
    with suppress(ValueError):
        return codec.from_row(stored) == content
    return False


def _recall(workflow: Workflow) -> _Checked:
    """A failover can lose the last commits and keep the generation, so the newest chunk is looked for."""
    checked = cache.get(cache_key(workflow.pk))
    if checked and checked.generation == workflow.generation:
        number, digest = checked.newest
        if (digest, number) in statements.query_among(queries.CHUNK_NUMBERS, [workflow.pk], [digest]):
            return checked
    return _Checked(workflow.generation)


def _remember(workflow_id: int, checked: _Checked, found: dict[bytes, int]) -> None:
    checked.newest = max(checked.newest, *((number, digest) for digest, number in found.items()))
    checked.numbers.update(found)
    cache.keep(cache_key(workflow_id), checked, len(checked.numbers) * _BYTES_PER_DIGEST)


def delete_unused(workflow: Workflow) -> None:
    """Delete the chunks that no blob or pending write needs any more."""
    workflow.void_caches()
    groups = dict(_lists(CheckpointChunk, "number", workflow))
    rows = (*_lists(CheckpointBlob, "id", workflow), *_lists(CheckpointWrite, "id", workflow))
    used: set[int] = set()
    found = listed_in(data for _, data in rows)
    while found := found - used:
        used |= found
        found = listed_in(groups[number] for number in found if number in groups)
    for unused in batches(set(workflow.chunks.values_list("number", flat=True)) - used, 1000):
        workflow.chunks.filter(number__in=unused).delete()


def _lists(model: type[Model], key: str, workflow: Workflow) -> list[tuple[Any, ...]]:
    """The key and the data of a table's rows that list chunks."""
    sql = queries.CHUNK_LISTS.format(table=model._meta.db_table, key=key)
    return statements.query(sql, [workflow.pk, bytes([codec.CHUNKS])])
