"""Stored checkpoints as one graph can read them, whichever graph or earlier version of it wrote them."""

import threading
from dataclasses import replace
from typing import Any

from langgraph.channels.binop import BinaryOperatorAggregate
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.serde.event_hooks import register_serde_event_listener
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import INTERRUPT, RESUME
from langgraph.pregel import Pregel

from chat.engine.errors import NotResumable
from checkpoints.encoding.json import json_item, plain_item
from checkpoints.execution.tasks import ANSWER
from checkpoints.internals.graphs import with_saver
from checkpoints.internals.names import DELTA_COUNTERS, NO_TASK, NO_WRITES
from checkpoints.store.local import LocalStore
from threadfold.records import Address, Found, Record, Search, Write
from threadfold.saver import Saver
from threadfold.serializer import Serializer
from threadfold.values import NONE, State, Value, content_of, split

_loading = threading.local()


def _note_blocked(event: Any) -> None:
    if "blocked" in event["kind"]:
        _loading.blocked = f"{event['module']}.{event['name']}"


register_serde_event_listener(_note_blocked)


class _StrictSerializer(JsonPlusSerializer):
    """Builds only safe types and those of the graph's state. LangGraph would turn others into dicts."""

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        _loading.blocked = None
        try:
            value = super().loads_typed(data)
        except (NotImplementedError, ValueError):
            raise NotResumable(
                f"The state holds a value of type {data[0]!r}, which the server cannot read."
            ) from None
        if _loading.blocked:
            raise NotResumable(
                f"The state holds a {_loading.blocked}, which this agent's state does not declare."
            )
        return value


class GraphStore(LocalStore):
    """An owner's checkpoints, with those of one namespace converted to the channels that the graph has."""

    def __init__(self, owner_id: Any, graph: Pregel, namespace: str = "", saver: type[Saver] = Saver) -> None:
        super().__init__(owner_id)
        self._namespace = namespace
        bound: Any = with_saver(graph, saver(self, _StrictSerializer(allowed_msgpack_modules=None)))
        self.graph = bound
        self.serializer = Serializer(bound.checkpointer.serde)

    def get(self, address: Address) -> Record | None:
        record = self.stored(address)
        return record and self.converted(record)

    def stored(self, address: Address) -> Record | None:
        return super().get(address)

    def search(self, search: Search) -> Found:
        found = super().search(search)
        return Found([self.converted(record) for record in found.records], found.cursor)

    def converted(self, record: Record) -> Record:
        if record.checkpoint_ns != self._namespace:
            return record
        channels = self.graph.channels
        values = {
            name: value if isinstance(channels[name], DeltaChannel) else content_of(value)
            for name, value in record.values.items()
            if name in channels
        }
        rebuilt = self._former_delta_channels(record)
        writes = [self._readable(write) for write in record.writes if not _is_loose_answer(write)]
        record = replace(record, values=values | rebuilt, writes=writes)
        return self.with_new_versions(record, set(rebuilt))

    def with_new_versions(self, record: Record, changed: set[str]) -> Record:
        """Raise the version of the `changed` channels, and mark those that the graph lacks as seen.

        LangGraph would take such a channel for news at every step, and never pass a breakpoint.
        """
        versions, seen = (_object_in(record.fields, name) for name in ("channel_versions", "versions_seen"))
        foreign = versions.keys() - self.graph.channels.keys()
        if "versions_seen" not in record.fields or not versions or not (changed or foreign):
            return record
        following = self.graph.checkpointer.get_next_version(max(versions.values()), None)
        versions.update(dict.fromkeys(changed, following))
        if foreign:
            seen.setdefault(INTERRUPT, {}).update({name: versions[name] for name in foreign})
        fields = {"channel_versions": json_item(versions), "versions_seen": json_item(seen)}
        return replace(record, fields=record.fields | fields)

    def _readable(self, write: Write) -> Write:
        """A write to a channel that the graph lacks may hold any type. It still says that its task ended."""
        known = write.channel in self.graph.channels or write.channel.startswith("__")
        return write if known else write._replace(channel=NO_WRITES, item=NONE)

    def _former_delta_channels(self, record: Record) -> State:
        """The values that are stored as a `DeltaChannel`'s writes, where this graph has a plain channel."""
        written = _object_in(record.fields, "channel_versions").keys() - record.values.keys()
        return {
            name: self._replayed(record, name)
            for name in written & _object_in(record.metadata, DELTA_COUNTERS).keys()
            if name in self.graph.channels and not isinstance(self.graph.channels[name], DeltaChannel)
        }

    def _replayed(self, record: Record, name: str) -> Value:
        channel = self.graph.channels[name].copy()
        if not isinstance(channel, BinaryOperatorAggregate):
            raise NotResumable(f"{name!r} is stored as a DeltaChannel, and this agent has no reducer for it.")
        history = self.history(Address(record.thread_id, record.checkpoint_ns, record.thread_ts), [name])
        if name in history.seeds:
            channel = channel.from_checkpoint(self.serializer.load_value(content_of(history.seeds[name])))
        for write in history.writes:
            channel.update([self.serializer.load(write.item)])
        return split(channel.get(), self.serializer.dump)


def graph_for_reading(graph: Pregel, owner_id: Any) -> Pregel:
    """The graph, for `get_state` and `get_state_history` on the owner's threads."""
    return GraphStore(owner_id, graph).graph


def _object_in(fields: dict[str, Any], name: str) -> dict[str, Any]:
    value = plain_item(fields.get(name, NONE))
    return value if isinstance(value, dict) else {}


def _is_loose_answer(write: Write) -> bool:
    """Our own record of an answer, or an answer sent with no id, which the next interrupt would take."""
    return write.channel == ANSWER or (write.channel == RESUME and write.task_id == NO_TASK)
