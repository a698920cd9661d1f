"""The shape of stored state: opaque items, alone, in a list or in a dict."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import ormsgpack
import xxhash

# A serialiser's `(type, bytes)` as one string: the type (empty for msgpack), a NUL, then the bytes.
Item: TypeAlias = bytes
Entry: TypeAlias = Item | list[Item]
Value: TypeAlias = Entry | dict[Item, Entry]
State: TypeAlias = dict[str, Value]

NONE: Item = b"null\0"
# The dict key that marks a `DeltaChannel` snapshot. No item is empty, so no real key equals it.
_SNAPSHOT: Item = b""
SNAPSHOT_EXT = 7
_LONG_LISTS = {bytes([first]) for first in (*range(0x94, 0xA0), 0xDC, 0xDD)}
# Makes ormsgpack refuse all but plain data, for which equal bytes mean equal values.
PLAIN_ONLY = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_UUID
)


class Ext(NamedTuple):
    """An object in LangGraph's msgpack, left as bytes."""

    code: int
    data: bytes


def item_of(kind: str, data: bytes) -> Item:
    return b"\0" + data if kind == "msgpack" else kind.encode() + b"\0" + data


def typed(item: Item) -> tuple[str, bytes]:
    kind, _, data = item.partition(b"\0")
    return kind.decode(errors="replace") or "msgpack", data


def join(items: list[Item]) -> Item:
    """Items of msgpack as one item that holds their list."""
    return b"".join([b"\0\xdd", len(items).to_bytes(4), *[item[1:] for item in items]])


def is_long_list(item: Item) -> bool:
    """Whether an item is a msgpack list of more than three, as its first byte says."""
    return item[0] == 0 and item[1:2] in _LONG_LISTS


def as_snapshot(value: Value) -> Value:
    return {**value, _SNAPSHOT: b""} if isinstance(value, dict) else {_SNAPSHOT: value}


def is_snapshot(value: Value) -> bool:
    return isinstance(value, dict) and _SNAPSHOT in value


def content_of(value: Value) -> Value:
    """The value, without the mark of a snapshot."""
    if not isinstance(value, dict) or _SNAPSHOT not in value:
        return value
    if value[_SNAPSHOT] != b"":
        return value[_SNAPSHOT]
    return {key: entry for key, entry in value.items() if key != _SNAPSHOT}


def size_of(value: Any, per_item: int = 0) -> int:
    """The bytes in a value or a state, plus `per_item` for each item."""
    if isinstance(value, bytes):
        return len(value) + per_item
    if isinstance(value, list):
        return sum(map(len, value)) + per_item * len(value)
    return sum(len(key) + per_item + size_of(entry, per_item) for key, entry in value.items())


def pack(data: Any) -> bytes:
    return ormsgpack.packb(data, option=ormsgpack.OPT_NON_STR_KEYS)


def unpack(data: bytes) -> Any:
    """Read msgpack without building any object that it names."""
    return ormsgpack.unpackb(data, ext_hook=Ext, option=ormsgpack.OPT_NON_STR_KEYS)


def digest_of(state: State) -> bytes:
    return xxhash.xxh3_128_digest(pack(state))


def hash64(data: bytes) -> int:
    """A hash that fits a signed 64-bit column."""
    return xxhash.xxh3_64_intdigest(data) >> 1


def split(
    value: Any,
    encode: Callable[[Any], Item],
    encode_list: Callable[[list[Any], str | None], list[Item]] | None = None,
) -> Value:
    """Cut a value into items: a list item by item, a dict key by key, and the lists in a dict too.

    `encode_list` may stand in for `encode` on a whole list. It also gets the list's key, if it has one.
    """

    def entry(data: Any, key: str | None) -> Entry:
        if type(data) is not list:
            return encode(data)
        return encode_list(data, key) if encode_list else list(map(encode, data))

    if type(value) is dict and all(type(key) is str for key in value):
        return {encode(key): entry(data, key) for key, data in value.items()}
    return entry(value, None)


def map_items(value: Value, convert: Any) -> Any:
    """The same shape, with every item converted."""
    if isinstance(value, bytes):
        return convert(value) if value else value
    if isinstance(value, list):
        return list(map(convert, value))
    return {map_items(key, convert): map_items(entry, convert) for key, entry in value.items()}


def repack(data: Any) -> Item:
    """The item for a part of what `unpack` returned: the bytes that the serialiser would have written."""
    if data is None:
        return NONE
    option = ormsgpack.OPT_NON_STR_KEYS
    return b"\0" + ormsgpack.packb(data, default=lambda ext: ormsgpack.Ext(*ext), option=option)


def split_unpacked(data: Any) -> Value:
    """`split` for what another saver serialised whole, without the classes that are in it."""
    if isinstance(data, Ext) and data.code == SNAPSHOT_EXT:
        return as_snapshot(split(unpack(data.data), repack))
    return split(data, repack)
