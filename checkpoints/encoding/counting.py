"""Counting the values in msgpack before any is built. One byte of it can take a hundred in memory."""

from workflows import limits
from workflows.conf import options

# By a value's first byte: the bytes of a fixed size that follow it, or how many hold the length of its data.
_FIXED = {0xCA: 4, 0xCB: 8, 0xCC: 1, 0xCD: 2, 0xCE: 4, 0xCF: 8, 0xD0: 1, 0xD1: 2, 0xD2: 4, 0xD3: 8}
_CONTAINERS = {0xDC: 2, 0xDD: 4, 0xDE: 2, 0xDF: 4}
_STRINGS = {0xC4: 1, 0xC5: 2, 0xC6: 4, 0xD9: 1, 0xDA: 2, 0xDB: 4}
# LangGraph's objects are extensions that hold msgpack, so we step over the header and count what is inside.
_EXTENSIONS = {0xC7: 1, 0xC8: 2, 0xC9: 4}
_FIXED_EXTENSIONS = {0xD4: 1, 0xD5: 2, 0xD6: 4, 0xD7: 8, 0xD8: 16}
_SKIPPED = _FIXED | _CONTAINERS
_SHORT_STRINGS = range(0xA0, 0xC0)
_ALWAYS_HARMLESS = 10_000  # bytes; most messages are shorter, and need no look at the settings


def check_msgpack_items(field: str, data: bytes) -> None:
    if len(data) < _ALWAYS_HARMLESS or len(data) <= (most := options.MAX_ITEMS):
        return
    at = count = 0
    ends = [len(data)]  # of the data, and of each extension that we are inside
    while at < len(data) and count <= most:
        first = data[at]
        at, count = at + 1, count + 1
        if first in _SHORT_STRINGS:
            at += first - _SHORT_STRINGS.start
        elif width := _STRINGS.get(first):
            at += width + int.from_bytes(data[at : at + width])
        elif first in _EXTENSIONS or first in _FIXED_EXTENSIONS:
            width = _EXTENSIONS.get(first, 0)
            size = _FIXED_EXTENSIONS.get(first) or int.from_bytes(data[at : at + width])
            at += width + 1  # one byte names its kind
            ends.append(min(at + size, ends[-1]))
        else:
            at += _SKIPPED.get(first, 0)
        while ends and at >= ends[-1]:  # an extension may hold any bytes, which must not hide what follows it
            at = ends.pop()
    limits.check_item_count(field, count)
