"""Comparing stored values that may have been written differently, as with keys in another order."""

from collections.abc import Callable, Mapping
from typing import Any

from checkpoints.encoding.counting import check_msgpack_items
from threadfold.values import Ext, Item, Value, typed, unpack
from workflows.limits import parse_json


def identical(one: Value, other: Value) -> bool:
    """Whether two values hold the same data of the same types: `1` is not `1.0`, nor is it `"1"` as a key.

    It makes no difference whether a list or a dict is stored as one item or as several.
    """
    return one == other or _comparable(one, numbers_alike=False) == _comparable(other, numbers_alike=False)


def identical_states(one: Mapping[str, Value], other: Mapping[str, Value]) -> bool:
    return one.keys() == other.keys() and all(identical(one[name], other[name]) for name in one)


def matches(stored: Item, wanted: Item) -> bool:
    """As a metadata filter compares: like `identical`, but `1` is `1.0`."""
    return stored == wanted or _comparable(stored, numbers_alike=True) == _comparable(
        wanted, numbers_alike=True
    )


def _comparable(value: Value, *, numbers_alike: bool) -> Any:
    """An item that cannot be read, or is past the limits, stands as its bytes."""

    def of_value(part: Value) -> Any:
        if isinstance(part, dict):
            return frozenset((of_value(key), of_value(entry)) for key, entry in part.items())
        if isinstance(part, list):
            return ("list", *map(of_value, part))
        kind, data = typed(part)
        if kind in ("msgpack", "json"):
            return opened(_from_msgpack if kind == "msgpack" else _from_json, data)
        return of_data(None) if kind == "null" else part

    def of_data(data: Any) -> Any:
        if isinstance(data, Ext):
            return ("object", data.code, opened(unpack, data.data))
        if isinstance(data, dict):
            return frozenset((of_data(key), of_data(inner)) for key, inner in data.items())
        if isinstance(data, list | tuple):
            return ("list", *map(of_data, data))
        if numbers_alike and type(data) in (int, float):
            return ("number", data)
        return (type(data), repr(data) if type(data) is float else data)  # NaN is not equal to itself

    def opened(read: Callable[[bytes], Any], data: bytes) -> Any:
        try:
            return of_data(read(data))
        except (ValueError, RecursionError):
            return data

    return of_value(value)


def _from_msgpack(data: bytes) -> Any:
    check_msgpack_items("item", data)
    return unpack(data)


def _from_json(data: bytes) -> Any:
    return parse_json("item", data)
