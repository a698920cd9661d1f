"""The bytes of an archive, as plain functions from rows and back. See docs/format.md.

Rows are stored column by column, each without its own compression, so that one zstandard frame can take
out what they have in common.
"""

from collections.abc import Sequence
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import zstandard

from checkpoints.encoding import codec
from checkpoints.encoding.fields import pack_id, unpack_id
from threadfold import chunks
from threadfold.values import pack, unpack

# By table, then by column: the value in each row. The column `data` or `body` holds the row's content,
# as `codec.from_row` gives it.
Columns = dict[str, list[Any]]
Tables = dict[str, Columns]
CONTENT_COLUMNS = ("data", "body")

_LAYOUT = 1
_LEVEL = 9  # 19 saves up to 15% more, and takes over 30 times as long


class Part(NamedTuple):
    """Some of a workflow's rows. Most archives have only one part."""

    workflow_id: int
    number: int
    is_last: bool
    tables: Tables


class _Coding(IntEnum):
    PLAIN = 0
    DIFFERENCES = 1
    IDS = 2
    CONTENTS = 3
    DIGESTS = 4


def encode(part: Part) -> bytes:
    tables = {
        table: {name: _encode_column(name, columns) for name in columns}
        for table, columns in part.tables.items()
    }
    data = pack([_LAYOUT, part.workflow_id, part.number, part.is_last, tables])
    # The window covers the part, since a message is both in a pending write and, far from it, in a blob.
    parameters = zstandard.ZstdCompressionParameters.from_level(
        _LEVEL, source_size=len(data), window_log=25, enable_ldm=True, write_checksum=True
    )
    return zstandard.ZstdCompressor(compression_params=parameters).compress(data)


def decode(stored: bytes) -> Part:
    """Raises `ValueError` if the bytes are damaged."""
    try:
        # As a stream, so that a damaged size in the frame's header cannot ask for any amount of memory.
        frame = zstandard.ZstdDecompressor().decompressobj()
        data = frame.decompress(stored)
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from None
    if not frame.eof:
        raise ValueError("it is cut short")
    layout, workflow_id, number, is_last, tables = unpack(data)
    if layout != _LAYOUT:
        raise ValueError("its layout is unknown")
    decoded = {
        table: {name: _decode_column(name, columns) for name in columns} for table, columns in tables.items()
    }
    return Part(workflow_id, number, is_last, decoded)


def _encode_column(name: str, columns: Columns) -> tuple[int, list[Any]]:
    values = columns[name]
    if name in CONTENT_COLUMNS:
        return _Coding.CONTENTS, [each if isinstance(each, bytes) else codec.as_gaps(each) for each in values]
    if name == "digest" and "data" in columns:
        pairs = zip(values, columns["data"], strict=True)
        return _Coding.DIGESTS, [None if isinstance(content, bytes) else digest for digest, content in pairs]
    if name in ("thread_ts", "parent_ts") and not isinstance(values[0], bytes):
        return _Coding.IDS, [None if each is None else pack_id(each) for each in values]
    if name in ("id", "number", "depth") or (name.endswith("_id") and not isinstance(values[0], bytes)):
        numbers = [each for each in values if each is not None]
        return _Coding.DIFFERENCES, _with_nulls(values, [b - a for a, b in pairwise([0, *numbers])])
    return _Coding.PLAIN, values


def _decode_column(name: str, columns: dict[str, Any]) -> list[Any]:
    coding, values = columns[name]
    match coding:
        case _Coding.CONTENTS:
            return [each if isinstance(each, bytes) else codec.from_gaps(each) for each in values]
        case _Coding.DIGESTS:
            pairs = zip(values, columns["data"][1], strict=True)
            return [digest or chunks.digest(content) for digest, content in pairs]
        case _Coding.IDS:
            return [None if each is None else unpack_id(each) for each in values]
        case _Coding.DIFFERENCES:
            return _with_nulls(values, list(accumulate(each for each in values if each is not None)))
    return values


def _with_nulls(pattern: Sequence[int | None], numbers: Sequence[int]) -> list[int | None]:
    """`numbers`, with `None` put in wherever `pattern` has it."""
    rest = iter(numbers)
    return [None if each is None else next(rest) for each in pattern]
