"""Checkpoints that were saved as JSON: by LangGraph until late 2024, and by LangGraph.js.

In them an object is `{"lc": 1 or 2, "type": "constructor", "id": [module…, class], …}`.
"""

import json
from collections.abc import Iterator
from typing import Any

from langchain_core.load.mapping import SERIALIZABLE_MAPPING

# LangGraph has no public name for the classes that its serialiser builds by default.
from langgraph.checkpoint.serde._msgpack import SAFE_MSGPACK_TYPES
from langgraph.checkpoint.serde.jsonplus import EXT_CONSTRUCTOR_KW_ARGS

from checkpoints.encoding.json import json_item, plain
from threadfold.errors import Invalid
from threadfold.records import Record
from threadfold.values import Ext, Item, Value, item_of, repack, split, typed

_MESSAGE_MODULES = {
    name: module for module, name in SAFE_MSGPACK_TYPES if module.startswith("langchain_core.messages.")
}


def item(data: Any) -> Item:
    """Data with an object in it stays JSON, because a serialiser builds such objects only from JSON."""
    return item_of("json", json.dumps(data).encode()) if any(_objects(data)) else json_item(data)


def value(data: Any) -> Value:
    return item(data) if isinstance(data, dict) and "lc" in data else split(data, item)


def classes(record: Record) -> set[tuple[str, ...]]:
    """The classes that a checkpoint's values name in this way."""
    data = [plain(each) for each in record.values.values()]
    paths = (each.get("id") for each in _objects(data) if each.get("type") == "constructor")
    return {tuple(map(str, path)) for path in paths if isinstance(path, list)}


def is_built_by_default(path: tuple[str, ...]) -> bool:
    """Whether today's `JsonPlusSerializer` builds this class without being told that it may."""
    if path[:2] == ("langchain_core", "messages"):  # LangChain.js leaves out the last module
        return True
    path = SERIALIZABLE_MAPPING.get(path, path)
    return (".".join(path[:-1]), "".join(path[-1:])) in SAFE_MSGPACK_TYPES


def as_msgpack(data: dict[str, Any]) -> Any:
    """A hook for `json.loads` that writes a message as LangGraph's msgpack does.

    A thread that was saved as JSON and continued here can have both kinds in one list.
    """
    if data.get("lc") not in (1, 2) or "type" not in data:
        return data
    if data["type"] == "undefined":  # of JavaScript
        return None
    name = str((data.get("id") or [data["type"]])[-1])
    if name not in _MESSAGE_MODULES:
        raise Invalid(f"It holds a {name} as JSON beside objects in msgpack, which cannot be joined.")
    return Ext(EXT_CONSTRUCTOR_KW_ARGS, typed(repack([_MESSAGE_MODULES[name], name, data.get("kwargs")]))[1])


def _objects(data: Any) -> Iterator[dict[str, Any]]:
    waiting = [data]
    while waiting:
        each = waiting.pop()
        if isinstance(each, list):
            waiting += each
        elif isinstance(each, dict):
            waiting += each.values()
            if "lc" in each:
                yield each
