"""Joining a value's items into the one piece that LangGraph's savers store, without building any object."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import ormsgpack

from checkpoints.transfer import json_rows
from threadfold.errors import Invalid
from threadfold.values import (
    SNAPSHOT_EXT,
    Ext,
    Item,
    Value,
    content_of,
    is_snapshot,
    item_of,
    repack,
    typed,
    unpack,
)

# A stored value, or a dict of them by name, such as a state or a whole checkpoint.
Tree: TypeAlias = Value | Mapping[str, "Tree"]


def joined(tree: Tree) -> Item:
    """It is msgpack, unless some items are JSON and the others hold only what JSON can."""
    if isinstance(tree, bytes):
        return tree
    if any(item.startswith(b"json\0") for item in items_in(tree)):
        with suppress(TypeError, ValueError):
            return item_of("json", json.dumps(_opened(tree, for_json=True)).encode())
    try:
        return repack(_opened(tree, for_json=False))
    except ormsgpack.MsgpackEncodeError as error:
        raise Invalid(f"A value can be written neither as msgpack nor as JSON: {error}") from None


def items_in(tree: Tree) -> Iterator[Item]:
    if isinstance(tree, bytes):
        yield tree
    elif isinstance(tree, list):
        yield from tree
    else:
        for entry in tree.values():
            yield from items_in(entry)


def _opened(tree: Any, *, for_json: bool) -> Any:
    """Data that serialises as the whole would have. `ValueError` if it is `for_json` and holds an object."""
    if isinstance(tree, str):
        return tree
    if isinstance(tree, bytes):
        return _opened_item(tree, for_json=for_json)
    if isinstance(tree, list):
        return [_opened_item(item, for_json=for_json) for item in tree]
    if not is_snapshot(tree):
        return {
            _opened(key, for_json=for_json): _opened(each, for_json=for_json) for key, each in tree.items()
        }
    if for_json:
        raise ValueError("JSON has no form for the snapshot of a DeltaChannel.")
    content = _opened(content_of(tree), for_json=False)
    return Ext(SNAPSHOT_EXT, ormsgpack.packb(None) if content is None else typed(repack(content))[1])


def _opened_item(item: Item, *, for_json: bool) -> Any:
    kind, data = typed(item)
    match kind:
        case "msgpack":
            return ormsgpack.unpackb(data) if for_json else unpack(data)
        case "json":
            return json.loads(data, object_hook=None if for_json else json_rows.as_msgpack)
        case "null":
            return None
        case "bytes" | "bytearray":
            return data
    if kind.endswith("+aes"):
        raise Invalid("It is encrypted item by item. Set LANGGRAPH_AES_KEY to export it.")
    raise Invalid(f"It holds items of type {kind!r}, which only their own serialiser can join.")
