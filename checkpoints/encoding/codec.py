"""The bytes in a row: one byte that names the encoding, a CRC-32, and the data. See docs/format.md."""

import threading
import zlib
from importlib.resources import files
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import zstandard

from threadfold.values import pack, unpack

RAW, ZSTD, CHUNKS = range(3)
NAMES = {RAW: "msgpack", ZSTD: "msgpack in zstandard, with dictionary 1", CHUNKS: "msgpack in shared chunks"}
# Part of the stored format. A better dictionary would be a new encoding beside this one.
_DICTIONARY = files("checkpoints.encoding").joinpath("dictionary-1.bin").read_bytes()
_TOO_SHORT_TO_SHRINK = 24

_dictionary = zstandard.ZstdCompressionDict(_DICTIONARY, dict_type=zstandard.DICT_TYPE_FULLDICT)
_dictionary.precompute_compress(level=3)


class _Contexts(threading.local):
    """A zstandard context serves one thread at a time."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(dict_data=_dictionary, write_dict_id=False).compress
        self.decompress = zstandard.ZstdDecompressor(dict_data=_dictionary).decompress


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
        gaps = [number - before for before, number in pairwise([0, *content.numbers])]
        encoding, data = CHUNKS, _compressed(pack([content.checksum, gaps, content.head, content.tail]))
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
    content = _contexts.decompress(zstandard.FRAME_HEADER + data)
    if encoding == ZSTD:
        return content
    checksum, gaps, head, tail = unpack(content)
    return ChunkList(list(accumulate(gaps)), checksum, head, tail)


def _compressed(data: bytes) -> bytes:
    return _contexts.compress(data).removeprefix(zstandard.FRAME_HEADER)
