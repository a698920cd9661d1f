"""Sending a large call without the chunks of it that its thread already has on the server."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from threadfold import chunks
from threadfold.chunks import Chunk
from threadfold.errors import MissingChunks
from threadfold.http import Connection, to_wire

_WORTH_ASKING = 2 * chunks.LARGE
# New bytes past the first figure go ahead in requests of the second, to stay under the limit on a body.
_MOST_IN_ONE_CALL, _BATCH_BYTES = 16 * 2**20, 8 * 2**20


def upload(connection: Connection, thread_id: str, operation: str, **arguments: Any) -> None:
    body = to_wire(arguments)
    if len(body) > _WORTH_ASKING:
        with suppress(MissingChunks):  # they have just been removed, or one is damaged
            _upload_new_chunks(connection, thread_id, operation, body)
            return
    connection.post(operation, body)


def _upload_new_chunks(connection: Connection, thread_id: str, operation: str, body: bytes) -> None:
    cuts = chunks.cut(body)
    held = _held(connection, thread_id, cuts)
    new = [chunk for chunk in chunks.unknown(cuts, held) if not chunk.children]
    if sum(chunk.end - chunk.start for chunk in new) > _MOST_IN_ONE_CALL:
        pieces = {chunk.digest: body[chunk.start : chunk.end] for chunk in new}
        for batch in _batches(pieces.values()):
            connection.call("put_chunks", thread_id=thread_id, pieces=batch, call_bytes=len(body))
        held.update(pieces)
    parts = list(_parts(body, cuts, held))
    connection.call("from_chunks", thread_id=thread_id, operation=operation, parts=parts)


def _held(connection: Connection, thread_id: str, cuts: list[Chunk]) -> set[bytes]:
    """Ask about the outer chunks, then about the children of the groups that the server lacks."""
    held: set[bytes] = set()
    while cuts:
        digests = list({chunk.digest for chunk in cuts})
        lacking = connection.call("lacking_chunks", thread_id=thread_id, digests=digests)
        held.update(set(digests) - {digests[position] for position in lacking})
        cuts = [child for chunk in cuts if chunk.digest not in held for child in chunk.children]
    return held


def _parts(body: bytes, cuts: Iterable[Chunk], held: set[bytes]) -> Iterator[bytes | list[bytes]]:
    """The body in order: new bytes as they are, and `[digest]` for a chunk that the server has."""
    for chunk in cuts:
        if chunk.digest in held:
            yield [chunk.digest]
        elif chunk.children:
            yield from _parts(body, chunk.children, held)
        else:
            yield body[chunk.start : chunk.end]


def _batches(pieces: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch, size = [], 0
    for piece in pieces:
        batch.append(piece)
        size += len(piece)
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
