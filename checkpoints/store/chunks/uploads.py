"""The server's side of `threadfold.upload`: a client leaves out the chunks that its thread already has."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from checkpoints.store import queries, quota
from checkpoints.store.chunks.reading import Payloads
from checkpoints.store.chunks.writing import delete_unused, save
from checkpoints.store.threads import delete_if_empty, find_thread, locked_thread
from threadfold import chunks
from threadfold.chunks import Chunk
from threadfold.errors import MissingChunks, NotFound, ThreadfoldError, Unavailable, UnknownParent
from workflows import limits
from workflows.db import connections, statements
from workflows.db.batches import batches
from workflows.db.erasure import erase_deleted_data

_PARTS_AT_ONCE = 5000
_MISSING = "A chunk that this call names is not stored. Send the call whole."


def lacking(owner_id: Any, thread_id: str, digests: Sequence[bytes]) -> list[int]:
    """The positions of the digests that the thread has no chunk for."""
    held = _numbers(find_thread(owner_id, thread_id), digests)
    return [position for position, digest in enumerate(digests) if digest not in held]


def put_ahead(owner_id: Any, thread_id: str, pieces: Sequence[bytes], call_bytes: int) -> None:
    """Store chunks for a call that is too large for one request."""
    limits.check_checkpoint_size(call_bytes)
    quota.admit(owner_id, sum(map(len, pieces)))
    cuts, start = [], 0
    for piece in pieces:
        cuts.append(Chunk(chunks.digest(piece), start, start + len(piece)))
        start += len(piece)
    with connections.write_transaction():
        save(locked_thread(owner_id, thread_id, create=True), [(b"".join(pieces), cuts)])


@contextmanager
def cleaning_up(owner_id: Any, thread_id: str) -> Iterator[None]:
    """If a call is refused, delete the chunks that were sent ahead for it."""
    limits.check_thread_id(thread_id)
    try:
        yield
    except (Unavailable, UnknownParent):
        raise  # the client sends the call again
    except ThreadfoldError:
        with suppress(NotFound), connections.write_transaction():
            workflow = locked_thread(owner_id, thread_id, create=False)
            if delete_unused(workflow):
                quota.forget(owner_id)
                erase_deleted_data()
                delete_if_empty(workflow)
        raise


def joined(owner_id: Any, thread_id: str, parts: Sequence[bytes | tuple[bytes]]) -> bytes:
    """The bytes that `parts` stand for. A part is bytes, or a chunk's digest in a tuple."""
    workflow_id = find_thread(owner_id, thread_id)
    numbers = _numbers(workflow_id, list({part[0] for part in parts if isinstance(part, tuple)}))
    payloads = Payloads(workflow_id or 0)
    body = bytearray()
    for batch in batches(parts, _PARTS_AT_ONCE):
        named = [part[0] for part in batch if isinstance(part, tuple)]
        payloads.prefetch_chunks([numbers[digest] for digest in named if digest in numbers])
        for part in batch:
            try:
                body += part if isinstance(part, bytes) else payloads.chunk(numbers[part[0]])
            except (KeyError, ValueError):
                raise MissingChunks(_MISSING) from None
            limits.check_checkpoint_size(len(body))
    if _numbers(workflow_id, list(numbers)) != numbers:  # a removal has freed their numbers for other chunks
        raise MissingChunks(_MISSING)
    return bytes(body)


def _numbers(workflow_id: int | None, digests: Sequence[bytes]) -> dict[bytes, int]:
    if workflow_id is None:
        return {}
    return dict(statements.query_among(queries.CHUNK_NUMBERS, [workflow_id], digests))
