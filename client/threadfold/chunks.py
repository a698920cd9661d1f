"""Cutting a large payload into chunks, so that the parts which it shares with another are kept once.

The cuts depend on the bytes near them (FastCDC), so a change in one place leaves the other chunks as
they were. Runs of chunks are grouped in the same way, and so are runs of groups. A payload of any size
is then a short list. Where the cuts fall is no part of the stored format.
"""

from collections.abc import Container, Iterable, Iterator
from hashlib import blake2b, sha256
from itertools import pairwise
from typing import NamedTuple

from pyfastcdc import FastCDC

LARGE = 4096  # bytes; a payload up to this size is not cut
DIGEST_BYTES = 16
_AVERAGE_BYTES = 512
_AVERAGE_GROUP = 16


class Chunk(NamedTuple):
    """A range of a payload. A group has `children`, which cover that range."""

    digest: bytes
    start: int
    end: int
    children: tuple["Chunk", ...] = ()


def cut(payload: bytes) -> list[Chunk]:
    # Of even sizes, since each version of a growing value stores its last chunk again.
    pieces = FastCDC(_AVERAGE_BYTES, max_size=2 * _AVERAGE_BYTES, normalized_chunking=2).cut_buf(payload)
    return _grouped([Chunk(digest(each.data), each.offset, each.offset + each.length) for each in pieces])


def digest(data: bytes | memoryview) -> bytes:
    """A cryptographic hash, since a message's author must not be able to make two chunks collide."""
    return sha256(data).digest()[:DIGEST_BYTES]


def _grouped(chunks: list[Chunk]) -> list[Chunk]:
    """The first and last runs stay loose. A payload that grows changes at its ends."""
    ends = [n for n, chunk in enumerate(chunks, 1) if chunk.digest[0] % _AVERAGE_GROUP == 0]
    if len(ends) < 2:
        return chunks
    groups = [_group(chunks[start:end]) for start, end in pairwise(ends)]
    return chunks[: ends[0]] + _grouped(groups) + chunks[ends[-1] :]


def _group(children: list[Chunk]) -> Chunk:
    # Another hash than `digest`, so that no bytes have the digest of a group.
    hashed = blake2b(b"".join([child.digest for child in children]), digest_size=DIGEST_BYTES)
    return Chunk(hashed.digest(), children[0].start, children[-1].end, tuple(children))


def unknown(chunks: Iterable[Chunk], known: Container[bytes]) -> Iterator[Chunk]:
    """Each chunk that is neither `known` nor inside a known group. A group comes after its children."""
    for chunk in chunks:
        if chunk.digest not in known:
            if chunk.children:
                yield from unknown(chunk.children, known)
            yield chunk
