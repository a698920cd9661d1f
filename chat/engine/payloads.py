"""What a graph streams and holds, as the JSON that LangGraph's clients expect."""

import base64
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import orjson
from langchain_core.messages import BaseMessageChunk, message_chunk_to_message
from langgraph.types import Send
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from workflows.secrets import without_secrets


def to_json(value: Any) -> bytes:
    """A graph's value as LangGraph's clients expect it: models and dataclasses become plain objects."""
    return orjson.dumps(value, _plain, orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY)


def as_json(value: Any) -> Any:
    """The value as plain data, which can be stored and compared."""
    return orjson.loads(to_json(value))


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, set | frozenset | deque | tuple):
        return list(value)
    if isinstance(value, Send):
        return {"node": value.node, "input": value.arg}
    if isinstance(value, BaseException):
        return {"error": type(value).__name__, "message": str(value)}
    return to_jsonable_python(value, fallback=lambda unknown: None)


class Payloads:
    """Turns what a graph streams into the names and the JSON of the events that a client asked for."""

    def __init__(self, modes: Sequence[str], subgraphs: bool) -> None:
        self.modes, self.subgraphs = set(modes), subgraphs
        self.graph_modes = {mode.removesuffix("-tuple") for mode in modes} - {"events"}
        self._messages: dict[str, Any] = {}  # the chunks so far of each message, added up

    def of(self, namespace: tuple[str, ...], mode: str, data: Any) -> Iterator[tuple[str, bytes]]:
        if namespace and not self.subgraphs:
            return
        for name, payload in self._named(mode, data):
            try:
                yield re.sub(r"[\t\r\n]", " ", "|".join([name, *namespace])), to_json(payload)
            except orjson.JSONEncodeError as error:  # the run itself can go on
                yield "error", to_json(error)

    def _named(self, mode: str, data: Any) -> Iterator[tuple[str, Any]]:
        if mode == "messages":
            message, metadata = data
            if "messages-tuple" in self.modes:
                yield "messages", [message, without_secrets(metadata)]
            if "messages" in self.modes:
                yield from self._accumulated(message, metadata)
        elif mode in self.modes and mode == "debug":
            yield mode, {**data, "payload": _without_private_config(data["payload"])}
        elif mode in self.modes:
            yield mode, _without_private_config(data) if mode in ("checkpoints", "tasks", "events") else data

    def _accumulated(self, message: Any, metadata: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        message_id = message.id
        earlier = self._messages.get(message_id)
        if earlier is None:
            yield "messages/metadata", {message_id: {"metadata": without_secrets(metadata)}}
        if isinstance(message, BaseMessageChunk):
            so_far = self._messages[message_id] = message if earlier is None else earlier + message
            yield "messages/partial", [message_chunk_to_message(so_far)]
        else:
            yield "messages/complete", [message]


def _without_private_config(payload: dict[str, Any]) -> dict[str, Any]:
    """Of a config, only the checkpoint's address is sent. The rest holds keys and the user's credentials."""
    shown = dict(payload)
    for key in ("config", "parent_config"):
        if configurable := (shown.get(key) or {}).get("configurable"):
            address = ("thread_id", "checkpoint_ns", "checkpoint_id")
            shown[key] = {"configurable": {part: configurable.get(part) for part in address}}
    if "metadata" in shown:
        shown["metadata"] = without_secrets(shown["metadata"])
    return shown
