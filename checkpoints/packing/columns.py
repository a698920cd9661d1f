"""The codings of an archive's columns. Each gives back exactly its values, in a form that compresses better.

All of this is part of the stored format. See docs/format.md.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import Any

from checkpoints.encoding import codec
from checkpoints.encoding.fields import pack_id, unpack_id
from threadfold import chunks
from threadfold.values import hash64, pack

# By column, the value in each row. `data` and `body` hold a row's content, as `codec.from_row` gives it.
Columns = dict[str, list[Any]]
CONTENT_COLUMNS = ("data", "body")

_RISING = ("id", "number", "depth", "position", "full_size")
_WORTH_TRANSPOSING = 256  # headers. Fewer compress better as they are.


class _Coding(IntEnum):
    PLAIN = 0
    DIFFERENCES = 1
    IDS = 2
    CONTENTS = 3
    TRANSPOSED = 4
    CHUNK_DIGESTS = 5
    MESSAGE_KEYS = 6


def encode(columns: Columns) -> dict[str, tuple[int, Any]]:
    return {name: _encode(name, columns) for name in columns}


def decode(stored: dict[str, tuple[int, Any]]) -> Columns:
    return {name: _decode(name, stored) for name in stored}


def _encode(name: str, columns: Columns) -> tuple[int, Any]:
    values = columns[name]
    holds_bytes = isinstance(values[0], bytes)
    if name == "body" and len(values) >= _WORTH_TRANSPOSING:
        return _Coding.TRANSPOSED, _transposed(values)
    if name in CONTENT_COLUMNS:
        return _Coding.CONTENTS, [each if isinstance(each, bytes) else codec.as_gaps(each) for each in values]
    if name == "digest" and holds_bytes:  # only a group's is kept
        pairs = zip(values, columns["data"], strict=True)
        return _Coding.CHUNK_DIGESTS, [None if isinstance(data, bytes) else digest for digest, data in pairs]
    if name == "key":  # only those that do not follow from the row before are kept
        rows = zip(values, [0, *values], columns["ident"], columns["digest"], strict=False)
        return _Coding.MESSAGE_KEYS, [None if key == hash64(pack(rest)) else key for key, *rest in rows]
    if name in ("thread_ts", "parent_ts") and not holds_bytes:
        return _Coding.IDS, [None if each is None else pack_id(each) for each in values]
    if name in _RISING or (name.endswith("_id") and not holds_bytes):
        numbers = [each for each in values if each is not None]
        return _Coding.DIFFERENCES, _with_nulls(values, [b - a for a, b in pairwise([0, *numbers])])
    return _Coding.PLAIN, values


def _decode(name: str, stored: dict[str, tuple[int, Any]]) -> list[Any]:
    coding, values = stored[name]
    match coding:
        case _Coding.TRANSPOSED:
            return _untransposed(*values)
        case _Coding.CONTENTS:
            return [each if isinstance(each, bytes) else codec.from_gaps(each) for each in values]
        case _Coding.CHUNK_DIGESTS:
            pairs = zip(values, _decode("data", stored), strict=True)
            return [digest or chunks.digest(data) for digest, data in pairs]
        case _Coding.MESSAGE_KEYS:
            keys = [0]
            for key, *rest in zip(values, _decode("ident", stored), _decode("digest", stored), strict=True):
                keys.append(hash64(pack([keys[-1], *rest])) if key is None else key)
            return keys[1:]
        case _Coding.IDS:
            return [None if each is None else unpack_id(each) for each in values]
        case _Coding.DIFFERENCES:
            return _with_nulls(values, list(accumulate(each for each in values if each is not None)))
    return list(values)


def _with_nulls(pattern: Sequence[int | None], numbers: Sequence[int]) -> list[int | None]:
    """`numbers`, with `None` put in wherever `pattern` has it."""
    rest = iter(numbers)
    return [None if each is None else next(rest) for each in pattern]


def _transposed(values: list[bytes]) -> tuple[list[int], list[tuple[bytes, bytes]]]:
    """Headers of the same length differ in a few counters, so their bytes are stored by position.

    Gives the lengths and, for each distinct length, its first value and the changes from one to the next.
    """
    by_length = defaultdict(list)
    for value in values:
        by_length[len(value)].append(value)
    groups = []
    for length, alike in by_length.items():
        changes = b"".join(_xor(before, after) for before, after in pairwise(alike))
        groups.append((alike[0], b"".join(changes[n::length] for n in range(length if changes else 0))))
    return [len(value) for value in values], groups


def _untransposed(lengths: list[int], groups: list[tuple[bytes, bytes]]) -> list[bytes]:
    by_length: dict[int, Iterator[bytes]] = {}
    for first, changes in groups:
        count = len(changes) // len(first)
        by_length[len(first)] = accumulate([first, *(changes[n::count] for n in range(count))], _xor)
    return [next(by_length[length]) for length in lengths]


def _xor(one: bytes, other: bytes) -> bytes:
    return (int.from_bytes(one) ^ int.from_bytes(other)).to_bytes(len(one))
