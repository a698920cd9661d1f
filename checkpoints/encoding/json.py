"""Stored items as plain JSON, and back. No object is built from an item: no pickle, no import."""

import base64
import json
import math
import uuid
from datetime import UTC, datetime
from typing import Any

import ormsgpack

from checkpoints.encoding.counting import check_msgpack_items
from threadfold.values import (
    NONE,
    SNAPSHOT_EXT,
    Ext,
    Item,
    Value,
    content_of,
    item_of,
    split,
    typed,
    unpack,
)
from workflows.limits import parse_json

UNREADABLE = "$unreadable"
_DEEPEST = 200
_OBJECT_EXTS = range(6)  # LangGraph writes these as [module, class name, data, …]


def from_json(value: Any) -> Value:
    return split(value, json_item)


def json_item(value: Any) -> Item:
    if value is None:
        return NONE
    try:
        return item_of("msgpack", ormsgpack.packb(value))
    except ormsgpack.MsgpackEncodeError:  # a lone surrogate, or an integer past 64 bits
        return item_of("json", json.dumps(value).encode())


def plain(value: Value, read: Any = None) -> Any:
    """A value as JSON data. `read` stands in for `plain_item`, to share work between values."""
    read = read or plain_item
    value = content_of(value)
    if isinstance(value, bytes):
        return read(value)
    if isinstance(value, list):
        return [read(item) for item in value]
    keys = (read(key) for key in value)
    return {
        key if isinstance(key, str) else f"{UNREADABLE} {index}": plain(entry, read)
        for index, (key, entry) in enumerate(zip(keys, value.values(), strict=True))
    }


def plain_fields(fields: dict[str, Any], read: Any = None) -> dict[str, Any]:
    return {name: plain(value, read) for name, value in fields.items()}


def plain_item(item: Item) -> Any:
    kind, data = typed(item)
    try:
        match kind:
            case "null":
                return None
            case "msgpack":
                check_msgpack_items("item", data)
                return _as_json(unpack(data), _DEEPEST)
            case "json":
                return _as_json(parse_json("item", data), _DEEPEST)
            case "bytes" | "bytearray":
                return _as_json(data, _DEEPEST)
    except (ValueError, TypeError, LookupError, RecursionError):
        pass
    return {UNREADABLE: kind, "bytes": len(data)}


def date_in(item: Item | None) -> datetime | None:
    """The date that an item holds in ISO 8601, such as a checkpoint's `ts`. By default it is in UTC."""
    try:
        date = datetime.fromisoformat(plain_item(item or NONE))
        return date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC)
    except (TypeError, ValueError, OverflowError):
        return None


def is_unreadable(data: Any) -> bool:
    return isinstance(data, dict) and UNREADABLE in data


def _as_json(data: Any, depth: int) -> Any:
    kind = type(data)
    if kind is str or data is None:
        return data
    if depth == 0:
        raise ValueError("too deep to show")
    if kind is dict:
        return {
            key if type(key) is str else json.dumps(_as_json(key, depth - 1)): _as_json(inner, depth - 1)
            for key, inner in data.items()
        }
    if kind is list or kind is tuple:
        return [_as_json(inner, depth - 1) for inner in data]
    if kind is Ext:
        return _as_json(_inside(data), depth - 1)
    if kind is bytes:
        return {"$bytes": base64.b64encode(data).decode()}
    if kind is float and not math.isfinite(data):
        return json.dumps(data)  # "NaN", "Infinity" or "-Infinity"
    return data


def _inside(ext: Ext) -> Any:
    if ext.code == SNAPSHOT_EXT:
        return unpack(ext.data)
    if ext.code not in _OBJECT_EXTS:
        return {UNREADABLE: f"msgpack extension {ext.code}", "bytes": len(ext.data)}
    module, name, data = unpack(ext.data)[:3]
    return str(uuid.UUID(str(data))) if (module, name) == ("uuid", "UUID") else data
