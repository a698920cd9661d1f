"""What a task wrote, in a form in which two runs of the same code are equal."""

import dataclasses
import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME, TASKS
from langgraph.types import Interrupt, Send
from pydantic import BaseModel

from threadfold.replay.results import NOTHING, Difference

EDGE, JOIN = "branch:to:", "join:"  # the channels that make a node due
_NOT_OUTPUT = {ERROR, INTERRUPT, RESUME, "__error_source_node__"}
_ID_KEYS = {"id", "call_id", "tool_call_id", "tool_use_id"}
_VARYING_FIELDS = {"response_metadata", "usage_metadata"}


class TaskWrites:
    """A task keeps its error and its interrupt when it is run again and finishes."""

    def __init__(self, pending_writes: Iterable[tuple[str, str, Any]] | None, task_id: str) -> None:
        self.task_id = task_id
        own = [(channel, value) for writer, channel, value in pending_writes or () if writer == task_id]
        self.outputs = [(channel, value) for channel, value in own if channel not in _NOT_OUTPUT]
        self.error = dict(own).get(ERROR)
        self.interrupts = as_list(dict(own).get(INTERRUPT, []))
        self.answers = as_list(dict(own).get(RESUME, []))

    @property
    def has_run(self) -> bool:
        """One that was cancelled, because another task failed, has no result to compare."""
        failed = self.error is not None and "CancelledError" not in repr(self.error)
        return bool(self.outputs or self.interrupts or self.answers or failed)


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


class Comparison:
    """Compares the writes of two tasks that started from `state`.

    The id of a message or of a tool call counts only if the state has it, as when a message is replaced
    or a call is answered. Any other has been generated.
    """

    def __init__(self, state: Any) -> None:
        self._message_channels = {"messages"}
        self._known_ids: set[str | None] = set()
        for channel, value in state.items() if isinstance(state, dict) else [("__root__", state)]:
            for message in (each for each in as_list(value) if isinstance(each, BaseMessage)):
                self._message_channels.add(channel)
                self._known_ids |= {message.id, *(call["id"] for call in getattr(message, "tool_calls", ()))}

    def differences(self, stored: TaskWrites, replayed: TaskWrites) -> dict[str, Difference]:
        before, after = self._by_channel(stored), self._by_channel(replayed)
        pairs = {
            name: Difference(before.get(name, NOTHING), after.get(name, NOTHING)) for name in before | after
        }
        return {name: pair for name, pair in pairs.items() if pair.stored != pair.replayed}

    def _by_channel(self, task: TaskWrites) -> dict[str, Any]:
        if task.error and not task.outputs:
            return {ERROR: task.error}
        if task.interrupts and not task.outputs:
            return {INTERRUPT: self.plain(task.interrupts)}
        written: dict[str, list[Any]] = {}
        next_nodes, sends = set(), []
        for channel, value in task.outputs:
            if channel.startswith((EDGE, JOIN)):
                next_nodes.add(channel.rpartition(":")[2])
            elif channel == TASKS:
                sends.append(value)
            elif channel != "__no_writes__":
                written.setdefault(channel, []).append(self._update(channel, value))
        found = {channel: values[0] if len(values) == 1 else values for channel, values in written.items()}
        if next_nodes or sends:
            found["__next__"] = sorted(next_nodes) + self.plain(sends)
        return found

    def _update(self, channel: str, value: Any) -> Any:
        if channel in self._message_channels:  # a tuple, a dict and an object can be the same message
            with suppress(NotImplementedError, ValueError, TypeError):
                value = convert_to_messages(as_list(value))
        return self.plain(value)

    def plain(self, value: Any, *, in_message: bool = False) -> Any:
        match value:
            case BaseMessage():
                fields = {name: each for name, each in value if each and name not in _VARYING_FIELDS}
                kind = value.type.removesuffix("MessageChunk").lower()  # as a model gives when it streams
                fields.pop("tool_call_chunks", None)
                return self.plain({**fields, "type": kind}, in_message=True)
            case Interrupt():
                return self.plain(value.value)
            case Send():
                return {"node": value.node, "arg": self.plain(value.arg)}
            case dict():
                in_message = in_message or value.get("type") == "tool_call"
                return {
                    # A tool's arguments are data, also one that is named `id`.
                    key: self.plain(each, in_message=in_message and key not in ("args", "input", "artifact"))
                    for key, each in value.items()
                    if not (in_message and key in _ID_KEYS and str(each) not in self._known_ids)
                }
            case list() | tuple():
                return [self.plain(each, in_message=in_message) for each in value]
            case BaseModel():
                return self.plain(vars(value))
            case float() if math.isnan(value):
                return "NaN"
        if dataclasses.is_dataclass(value):
            return {each.name: self.plain(getattr(value, each.name)) for each in dataclasses.fields(value)}
        return value.tolist() if hasattr(value, "tolist") else value  # an array's `==` gives an array
