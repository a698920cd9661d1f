"""Comparing stored values that may have been written differently, as with keys in another order."""

import json
from typing import Any

from threadfold.values import Ext, Item, Value, map_items, typed, unpack


def identical(one: Value, other: Value) -> bool:
    """Whether two values hold the same data of the same types: `1` is not `1.0`, nor is it `"1"` as a key."""
    return one == other or _comparable(one, numbers_alike=False) == _comparable(other, numbers_alike=False)


def matches(stored: Item, wanted: Item) -> bool:
    """As a metadata filter compares: like `identical`, but `1` is `1.0`."""
    return stored == wanted or _comparable(stored, numbers_alike=True) == _comparable(
        wanted, numbers_alike=True
    )


def _comparable(value: Value, *, numbers_alike: bool) -> Any:
    def tagged(data: Any) -> Any:
        if isinstance(data, Ext):
            return ("object", data.code, opened(unpack, data.data))
        if isinstance(data, dict):
            return frozenset((tagged(key), tagged(inner)) for key, inner in data.items())
        if isinstance(data, list | tuple):
            return ("list", *map(tagged, data))
        if numbers_alike and type(data) in (int, float):
            return ("number", data)
        return (type(data), repr(data) if type(data) is float else data)  # NaN is not equal to itself

    def opened(read: Any, data: bytes) -> Any:
        try:
            return tagged(read(data))
        except (ValueError, RecursionError):
            return data

    def item(stored: Item) -> Any:
        kind, data = typed(stored)
        if kind in ("msgpack", "json"):
            return opened(unpack if kind == "msgpack" else json.loads, data)
        return tagged(None) if kind == "null" else stored

    return map_items(value, item)
