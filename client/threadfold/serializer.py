"""A graph's values as items, and back, through the graph's own serialiser."""

import copy
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde import types as serde_types
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Send

from threadfold.cache import cache
from threadfold.messages import NOTHING, are_messages, dump_messages
from threadfold.records import Address
from threadfold.values import (
    PLAIN_ONLY,
    Item,
    State,
    Value,
    as_snapshot,
    content_of,
    is_snapshot,
    item_of,
    join,
    map_items,
    split,
    typed,
)

# How LangGraph wraps the value of a `DeltaChannel`. Versions before 1.2 have no such channel.
_DeltaSnapshot: Any = getattr(serde_types, "_DeltaSnapshot", ())
_LONG_LIST = 8  # messages; a shorter list inside a write or a `Send` is simply serialised
_DEEPEST_LIST = 4


class Serializer:
    """Serialising and encrypting are two steps, because the same item encrypts differently each time.

    `scope` stands for a serialiser of the user's own, whose items no other may reuse.
    """

    def __init__(self, serde: SerializerProtocol, scope: Hashable = None) -> None:
        self._serde = serde
        self._encrypting = serde if isinstance(serde, EncryptedSerializer) else None
        self._inner = self._encrypting.serde if self._encrypting else serde
        # A subclass that encrypts in its own way must see each value, so `dump` notes what it made of it.
        self._own_cipher = self._encrypting is not None and not _dumps_as(serde, EncryptedSerializer)
        self._encrypted_by_subclass: dict[Item, Item] = {}
        self._stock = _dumps_as(self._inner, JsonPlusSerializer) and not self._own_cipher
        self._scope = None if self._stock else scope or object()

    @property
    def encrypts(self) -> bool:
        return self._encrypting is not None

    def dump(self, value: Any) -> Item:
        """One item, not yet encrypted."""
        if not self._own_cipher:
            return item_of(*self._inner.dumps_typed(value))
        item = encrypted = item_of(*self._serde.dumps_typed(value))
        with suppress(TypeError):  # only the subclass can serialise it
            item = item_of(*self._inner.dumps_typed(value))
        self._encrypted_by_subclass[item] = encrypted
        return item

    def dump_fields(self, fields: dict[str, Any]) -> dict[str, Item]:
        """Bookkeeping and metadata. Plain data stays readable to the server, whatever the serialiser."""
        dumped = {}
        for name, value in fields.items():
            try:
                dumped[name] = item_of("msgpack", ormsgpack.packb(value, option=PLAIN_ONLY))
            except ormsgpack.MsgpackEncodeError:
                dumped[name] = self.encrypt(self.dump(value))
        return dumped

    def dump_state(self, values: dict[str, Any], at: Address) -> State:
        state = {}
        for channel, value in values.items():
            snapshot = isinstance(value, _DeltaSnapshot)
            content = value.value if snapshot else value
            dumped = split(content, partial(self.dump_at, at, channel), partial(self._dump_list, at, channel))
            state[channel] = as_snapshot(dumped) if snapshot else dumped
        return state

    def dump_at(self, at: Address, channel: str, value: Any) -> Item:
        """`dump`, but quick for a value that carries the conversation, as a `Send` or a write can."""
        if self._stock and type(value) in (list, dict, Send):
            with suppress(TypeError):  # it is not all msgpack, so the serialiser must see it as it is
                return self.dump(self._with_messages_packed(at, channel, value, _DEEPEST_LIST))
        return self.dump(value)

    def _with_messages_packed(self, at: Address, name: str, value: Any, depth: int) -> Any:
        """A copy that serialises to the same bytes, with ready msgpack in place of each long conversation."""
        if type(value) is list and len(value) >= _LONG_LIST and are_messages(value):
            items = self._dump_messages(at, name, value, keep=False)
            if not any(item[0] for item in items):
                return ormsgpack.unpackb(
                    join(items)[1:], ext_hook=ormsgpack.Ext, option=ormsgpack.OPT_NON_STR_KEYS
                )
        elif type(value) is dict and depth and len(value) < 100:
            return {key: self._with_messages_packed(at, key, each, depth - 1) for key, each in value.items()}
        elif type(value) is Send:
            value = copy.copy(value)
            value.arg = self._with_messages_packed(at, name, value.arg, depth)
        return value

    def _dump_list(self, at: Address, channel: str, values: list[Any], key: str | None) -> list[Item]:
        if self._own_cipher or not are_messages(values):
            dump = partial(self.dump_at, at, channel) if values and type(values[0]) is Send else self.dump
            return list(map(dump, values))
        if channel == "__start__":  # a graph's input, by the channels that it will be written to
            return self._dump_messages(at, key, values, keep=False)
        return self._dump_messages(at, channel if key is None else (channel, key), values, keep=True)

    def _dump_messages(self, at: Address, name: Hashable, messages: list[Any], *, keep: bool) -> list[Item]:
        """Start from the list of this name in the same lineage or, for a new subgraph, at the top level."""
        own, top = (("messages", self._scope, at.thread_id, ns, name) for ns in (at.checkpoint_ns, ""))
        before = (cache.get(own) or cache.get(top)) if keep or len(messages) >= _LONG_LIST else None
        dumped = dump_messages(messages, before or NOTHING, self.dump)
        if keep:
            cache.keep(own, dumped, dumped.size)
        return dumped.items

    def encrypt(self, item: Item) -> Item:
        if not self._encrypting:
            return item
        if self._own_cipher:
            return self._encrypted_by_subclass[item]
        kind, data = typed(item)
        cipher, ciphertext = self._encrypting.cipher.encrypt(data)
        return item_of(f"{kind}+{cipher}", ciphertext)

    def ciphertexts(self, stored: State) -> dict[Item, Item]:
        """What each item of a stored state was encrypted to."""
        found: dict[Item, Item] = {}

        def note(item: Item) -> Item:
            kind, data = typed(item)
            kind, encrypted, cipher = kind.partition("+")
            if self._own_cipher:
                with suppress(TypeError):
                    found[item_of(*self._inner.dumps_typed(self.load(item)))] = item
            elif encrypted and self._encrypting:
                found[item_of(kind, self._encrypting.cipher.decrypt(cipher, data))] = item
            return item

        for value in stored.values():
            map_items(value, note)
        return found

    def encrypt_state(self, state: State, known: dict[Item, Item]) -> tuple[State, dict[Item, Item]]:
        """Encrypt a state, keeping the ciphertext of each item that is `known`, so that it diffs as equal."""
        used: dict[Item, Item] = {}

        def encrypt(item: Item) -> Item:
            if item not in used:
                used[item] = known.get(item) or self.encrypt(item)
            return used[item]

        return {channel: map_items(value, encrypt) for channel, value in state.items()}, used

    def load(self, item: Item) -> Any:
        return self._serde.loads_typed(typed(item))

    def load_fields(self, fields: dict[str, Item]) -> dict[str, Any]:
        return {name: self._load_field(item) for name, item in fields.items()}

    def _load_field(self, item: Item) -> Any:
        if type(self._serde) is JsonPlusSerializer or item[0]:
            return self.load(item)
        return _read_plain(item, self.load)

    def load_value(self, value: Value) -> Any:
        content = content_of(value)
        if self._stock and isinstance(content, list) and not any(item[0] for item in content):
            loaded = self.load(join(content))  # all are msgpack, and one call is quicker
        else:
            loaded = map_items(content, self.load)
        return _DeltaSnapshot(loaded) if is_snapshot(value) else loaded


def _dumps_as(serde: SerializerProtocol, stock: Any) -> bool:
    """Whether it is one of LangGraph's serialisers, or a subclass that writes the same bytes."""
    return getattr(serde.dumps_typed, "__func__", None) is stock.dumps_typed


def _read_plain(item: Item, otherwise: Callable[[Item], Any]) -> Any:
    """Read what `dump_fields` wrote past a custom serialiser, which may not know msgpack."""
    try:
        return ormsgpack.unpackb(item[1:])
    except ormsgpack.MsgpackDecodeError:
        return otherwise(item)
