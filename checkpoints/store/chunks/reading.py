"""Joining a row's payload from its chunks."""

import zlib
from collections.abc import Collection, Hashable, Iterable
from contextlib import suppress
from typing import Any

from checkpoints.encoding import codec
from checkpoints.encoding.codec import ChunkList
from checkpoints.store import queries
from threadfold.cache import cache
from threadfold.values import unpack
from workflows.db import statements

_MOST_BYTES_KEPT = 64 * 2**20


class Payloads:
    """Opens one workflow's rows. It keeps the chunks that it has fetched, since the next row shares most."""

    def __init__(self, workflow_id: int) -> None:
        self._workflow_id = workflow_id
        self._chunks: dict[int, bytes | ChunkList | ValueError] = {}
        self._bytes_kept = 0

    def unpacked(self, stored: bytes) -> Any:
        """Raises `ValueError` if the row or one of its chunks is damaged."""
        return unpack(self.packed(stored))

    def packed(self, stored: bytes) -> bytes:
        content = codec.from_row(stored)
        return self._joined(content) if isinstance(content, ChunkList) else content

    def chunk(self, number: int) -> bytes:
        """The bytes of one chunk or group."""
        self._fetch([number])
        content = self._checked(number)
        return self._joined(content) if isinstance(content, ChunkList) else content

    def _joined(self, content: ChunkList) -> bytes:
        self._fetch(content.numbers)
        pieces = [content.head]
        self._gather(content.numbers, pieces)
        self._forget_if_full()
        joined = b"".join([*pieces, content.tail])
        if zlib.crc32(joined) != content.checksum:
            raise ValueError("its chunks are not those that it was stored with")
        return joined

    def prefetch(self, rows: Iterable[bytes]) -> None:
        """Fetch the chunks of many rows together, which takes fewer queries than one row at a time."""
        self.prefetch_chunks(listed_in(rows))

    def prefetch_chunks(self, numbers: Collection[int]) -> None:
        self._forget_if_full()
        self._fetch(numbers, _MOST_BYTES_KEPT)

    def _forget_if_full(self) -> None:
        if self._bytes_kept > _MOST_BYTES_KEPT:
            self._chunks, self._bytes_kept = {}, 0

    def _fetch(self, numbers: Collection[int], most_bytes: float = float("inf")) -> None:
        """Fetch these chunks, then the children of those that are groups, and so on."""
        seen: set[int] = set()
        while wanted := set(numbers) - seen:
            seen |= wanted
            # Not `wanted - self._chunks.keys()`, which would go through all that are kept.
            lacking = sorted(number for number in wanted if number not in self._chunks)
            for number, stored in statements.query_among(queries.CHUNKS, [self._workflow_id], lacking):
                self._keep(number, stored)
                if self._bytes_kept > most_bytes:
                    return
            found = map(self._chunks.get, wanted)
            numbers = [child for each in found if isinstance(each, ChunkList) for child in each.numbers]

    def _keep(self, number: int, stored: bytes) -> None:
        try:
            content = self._chunks[number] = codec.from_row(stored)
            self._bytes_kept += len(content)
        except ValueError as error:
            self._chunks[number] = ValueError(f"its chunk {number} is damaged: {error}")

    def _gather(self, numbers: list[int], pieces: list[bytes], inside: tuple[int, ...] = ()) -> None:
        for number in numbers:
            chunk = self._checked(number)
            if isinstance(chunk, bytes):
                pieces.append(chunk)
            elif number in inside:
                raise ValueError(f"its chunk {number} lists itself")
            else:
                self._gather(chunk.numbers, pieces, (*inside, number))

    def _checked(self, number: int) -> bytes | ChunkList:
        chunk = self._chunks.get(number)
        if chunk is None or isinstance(chunk, ValueError):
            cache.take(cache_key(self._workflow_id))  # so that the next write checks and mends its chunks
            raise chunk or ValueError(f"its chunk {number} is missing")
        return chunk


def cache_key(workflow_id: int) -> Hashable:
    """Under it, the write path remembers the chunks that it has found sound."""
    return ("chunks", workflow_id)


def listed_in(rows: Iterable[bytes]) -> set[int]:
    """The chunks that rows list. A damaged row lists none: reading it says what is wrong."""
    numbers: set[int] = set()
    for stored in rows:
        if stored[:1] == bytes([codec.CHUNKS]):
            with suppress(ValueError):
                content: Any = codec.from_row(stored)
                numbers.update(content.numbers)
    return numbers
