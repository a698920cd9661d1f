"""The bytes in a row: one byte that names the encoding, a CRC-32, and the data. See docs/format.md."""

import threading
import zlib
from importlib.resources import files
from typing import Any

import zstandard

from threadfold.values import pack, unpack

RAW, ZSTD = 0, 1
NAMES = {RAW: "msgpack", ZSTD: "msgpack in zstandard, with dictionary 1"}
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


def encode(data: Any) -> bytes:
    packed = pack(data)
    encoding = RAW if len(packed) < _TOO_SHORT_TO_SHRINK else ZSTD
    payload = packed if encoding == RAW else _contexts.compress(packed).removeprefix(zstandard.FRAME_HEADER)
    return bytes([encoding]) + zlib.crc32(payload, encoding).to_bytes(4) + payload


def decode(stored: bytes) -> Any:
    """Raises `ValueError` if the bytes are damaged."""
    return unpack(decompress(stored))


def decompress(stored: bytes) -> bytes:
    if type(stored) is not bytes or len(stored) < 6 or stored[0] not in NAMES:
        raise ValueError("its encoding is unknown")
    payload = stored[5:]
    if zlib.crc32(payload, stored[0]) != int.from_bytes(stored[1:5]):
        raise ValueError("its checksum is wrong")
    return payload if stored[0] == RAW else _contexts.decompress(zstandard.FRAME_HEADER + payload)
