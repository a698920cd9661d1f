"""The bytes in a row: one byte that names the encoding, a CRC-32, and the data. See docs/format.md."""

import threading
import zlib
from importlib.resources import files
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import zstandard

from threadfold.values import pack, unpack

# `FIRST_ZSTD` is what format 1 wrote. It is only read.
RAW, FIRST_ZSTD, CHUNKS, ZSTD = range(4)
NAMES = {
    RAW: "msgpack",
    FIRST_ZSTD: "msgpack in zstandard, with dictionary 1",
    CHUNKS: "msgpack in shared chunks",
    ZSTD: "msgpack in zstandard, with dictionary 2",
}
_TOO_SHORT_TO_SHRINK = 24


def _dictionary(name: str) -> zstandard.ZstdCompressionDict:
    """These files are part of the stored format. A better one would be a new encoding."""
    data = files("checkpoints.encoding").joinpath(name).read_bytes()
    dictionary = zstandard.ZstdCompressionDict(data, dict_type=zstandard.DICT_TYPE_FULLDICT)
    dictionary.precompute_compress(level=5)  # a header is a tenth larger at 3, and no smaller at 12
    return dictionary


_FIRST_DICTIONARY, _DICTIONARY = _dictionary("dictionary-1.bin"), _dictionary("dictionary-2.bin")


class _Contexts(threading.local):
    """A zstandard context serves one thread at a time."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(dict_data=_DICTIONARY, write_dict_id=False).compress
        self.decompress = zstandard.ZstdDecompressor(dict_data=_DICTIONARY).decompress
        self.decompress_first = zstandard.ZstdDecompressor(dict_data=_FIRST_DICTIONARY).decompress


_contexts = _Contexts()


class ChunkList(NamedTuple):
    """What a row holds in place of its bytes, when those are in the workflow's chunks."""

    numbers: list[int]
    checksum: int  # the CRC-32 of all the bytes, joined
    head: bytes = b""  # what comes before the chunks
    tail: bytes = b""  # and after them


def encode(data: Any) -> bytes:
    return to_row(pack(data))


def decode(stored: bytes) -> Any:
    """For a row that holds its own bytes. Raises `ValueError` if they are damaged."""
    content = from_row(stored)
    if isinstance(content, ChunkList):
        raise ValueError("it lists chunks where it should hold its own bytes")
    return unpack(content)


def to_row(content: bytes | ChunkList) -> bytes:
    if isinstance(content, ChunkList):
        encoding, data = CHUNKS, _compressed(pack(as_gaps(content)))
    elif len(content) < _TOO_SHORT_TO_SHRINK:
        encoding, data = RAW, content
    else:
        encoding, data = ZSTD, _compressed(content)
    return bytes([encoding]) + zlib.crc32(data, encoding).to_bytes(4) + data


def from_row(stored: bytes) -> bytes | ChunkList:
    """Raises `ValueError` if the bytes are damaged."""
    if type(stored) is not bytes or len(stored) < 6 or stored[0] not in NAMES:
        raise ValueError("its encoding is unknown")
    encoding, data = stored[0], stored[5:]
    if zlib.crc32(data, encoding) != int.from_bytes(stored[1:5]):
        raise ValueError("its checksum is wrong")
    if encoding == RAW:
        return data
    decompress = _contexts.decompress_first if encoding == FIRST_ZSTD else _contexts.decompress
    content = decompress(zstandard.FRAME_HEADER + data)
    return from_gaps(unpack(content)) if encoding == CHUNKS else content


def as_gaps(content: ChunkList) -> list[Any]:
    """A list of chunks as it is stored: with the differences between its numbers, which compress well."""
    gaps = [number - before for before, number in pairwise([0, *content.numbers])]
    return [content.checksum, gaps, content.head, content.tail]


def from_gaps(stored: list[Any]) -> ChunkList:
    checksum, gaps, head, tail = stored
    return ChunkList(list(accumulate(gaps)), checksum, head, tail)


def _compressed(data: bytes) -> bytes:
    return _contexts.compress(data).removeprefix(zstandard.FRAME_HEADER)
