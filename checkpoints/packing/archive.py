"""The bytes of an archive, as plain functions from rows and back. See docs/format.md.

Rows are stored column by column, each without its own compression, so that compressing them together takes
out what they have in common. xz makes an archive 14% smaller than zstandard does.
"""

from typing import NamedTuple

from checkpoints.packing import columns
from threadfold.values import pack, unpack

_LAYOUT = 1
_SMALLEST_DICTIONARY, _LARGEST_DICTIONARY = 4096, 16 * 2**20


class Part(NamedTuple):
    """Some of a workflow's rows. Most archives have only one part."""

    workflow_id: int
    number: int
    is_last: bool
    tables: dict[str, columns.Columns]


def encode(part: Part) -> bytes:
    import lzma  # here, so that a Python built without it can still do everything but packing

    tables = {table: columns.encode(rows) for table, rows in part.tables.items()}
    data = pack([_LAYOUT, part.workflow_id, part.number, part.is_last, tables])
    # The workflow is locked meanwhile, so one of several parts gets the quick preset.
    effort = {"preset": 6, "nice_len": 273} if part.is_last and part.number == 1 else {"preset": 1}
    # The dictionary covers the part, since a message is both in a blob and, far from it, in a pending write.
    size = min(max(len(data), _SMALLEST_DICTIONARY), _LARGEST_DICTIONARY)
    return lzma.compress(
        data, filters=[{"id": lzma.FILTER_LZMA2, "dict_size": size, "lc": 2, "pb": 0, **effort}]
    )


def decode(stored: bytes) -> Part:
    """Raises `ValueError` if the bytes are damaged."""
    import lzma

    try:
        layout, workflow_id, number, is_last, tables = unpack(lzma.decompress(stored, lzma.FORMAT_XZ))
    except lzma.LZMAError as error:
        raise ValueError(str(error)) from None
    if layout != _LAYOUT:
        raise ValueError("its layout is unknown")
    return Part(workflow_id, number, is_last, {table: columns.decode(rows) for table, rows in tables.items()})
