"""A graph's values as items, and back, through the graph's own serialiser."""

import sys
from collections.abc import Callable, Hashable
from itertools import pairwise
from operator import attrgetter
from typing import Any

import ormsgpack
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import _DeltaSnapshot

from threadfold.cache import cache
from threadfold.values import (
    Item,
    State,
    Value,
    as_snapshot,
    content_of,
    is_snapshot,
    item_of,
    join,
    map_items,
    size_of,
    split,
    typed,
)

_STOCK_MESSAGES: dict[type, int] = {
    kind: tag for tag, kind in enumerate((HumanMessage, AIMessage, ToolMessage, SystemMessage))
}
_FIELDS = attrgetter("__dict__", "__pydantic_extra__")
# Makes ormsgpack refuse all but plain data, for which equal bytes mean equal values.
_PLAIN_ONLY = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_UUID
)


class Serializer:
    """Serialising and encrypting are two steps, because the same item encrypts differently each time."""

    def __init__(self, serde: SerializerProtocol) -> None:
        self._serde = serde
        self._encrypting = serde if type(serde) is EncryptedSerializer else None
        self._inner = self._encrypting.serde if self._encrypting else serde
        self._stock = type(self._inner) is JsonPlusSerializer

    @property
    def encrypts(self) -> bool:
        return self._encrypting is not None

    def dump(self, value: Any) -> Item:
        """One item, not yet encrypted."""
        return item_of(*self._inner.dumps_typed(value))

    def dump_fields(self, fields: dict[str, Any]) -> dict[str, Item]:
        """Bookkeeping and metadata. Plain data stays readable to the server, whatever the serialiser."""
        dumped = {}
        for name, value in fields.items():
            try:
                dumped[name] = b"\0" + ormsgpack.packb(value, option=_PLAIN_ONLY)
            except ormsgpack.MsgpackEncodeError:
                dumped[name] = self.encrypt(self.dump(value))
        return dumped

    def dump_state(self, values: dict[str, Any], lineage: Hashable) -> State:
        state = {}
        for channel, value in values.items():
            snapshot = isinstance(value, _DeltaSnapshot)
            content = value.value if snapshot else value
            dumped: Value | None = None
            if self._stock and type(content) is list and content and type(content[0]) in _STOCK_MESSAGES:
                dumped = self._dump_messages(content, ("messages", lineage, channel))
            dumped = dumped or split(content, self.dump)
            state[channel] = as_snapshot(dumped) if snapshot else dumped
        return state

    def _dump_messages(self, messages: list[Any], key: Hashable) -> list[Item]:
        """Serialise only the messages that changed. A node may have changed any of them in place."""
        # The fingerprints of the last call, joined; where each ends; and their items.
        prints, ends, items, size = cache.take(key) or (bytearray(), [0], [], 0)
        known = {}
        if prints != _fingerprint(messages[: len(items)]):  # one call for the usual case
            known = {bytes(prints[a:b]): item for (a, b), item in zip(pairwise(ends), items, strict=True)}
            prints, ends, items, size = bytearray(), [0], [], 0
        added = []
        for message in messages[len(items) :]:
            fingerprint = bytes(_fingerprint([message]) or self.dump(message))
            added.append(known.get(fingerprint) or self.dump(message))
            prints += fingerprint
            ends.append(len(prints))
        items, size = items + added, size + size_of(added, 96)
        cache.keep(key, (prints, ends, items, size), size + sys.getsizeof(prints))
        return items

    def encrypt(self, item: Item) -> Item:
        if not self._encrypting:
            return item
        kind, data = typed(item)
        cipher, ciphertext = self._encrypting.cipher.encrypt(data)
        return item_of(f"{kind}+{cipher}", ciphertext)

    def ciphertexts(self, stored: State) -> dict[Item, Item]:
        """What each item of a stored state was encrypted to."""
        found: dict[Item, Item] = {}

        def note(item: Item) -> Item:
            kind, data = typed(item)
            kind, encrypted, cipher = kind.partition("+")
            if encrypted and self._encrypting:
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
        if self._stock or item[0]:
            return self.load(item)
        return _read_plain(item, self.load)

    def load_value(self, value: Value) -> Any:
        content = content_of(value)
        if self._stock and isinstance(content, list) and not any(item[0] for item in content):
            loaded = self.load(join(content))  # all are msgpack, and one call is quicker
        else:
            loaded = map_items(content, self.load)
        return _DeltaSnapshot(loaded) if is_snapshot(value) else loaded


def _fingerprint(messages: list[Any]) -> memoryview | None:
    """Bytes that are equal only for messages that serialise equally. `==` would take `1` for `True`.

    Those of a list are those of its messages, joined. `None` if one is not a stock message of plain data.
    """
    tags = map(_STOCK_MESSAGES.__getitem__, map(type, messages))
    try:
        parts = list(zip(tags, map(_FIELDS, messages), strict=True))
        packed = ormsgpack.packb(parts, option=_PLAIN_ONLY)
    except (KeyError, ormsgpack.MsgpackEncodeError):
        return None
    header = 1 if len(parts) < 16 else 3 if len(parts) < 2**16 else 5  # which holds the list's length
    return memoryview(packed)[header:]


def _read_plain(item: Item, otherwise: Callable[[Item], Any]) -> Any:
    """Read what `dump_fields` wrote past a custom serialiser, which may not know msgpack."""
    try:
        return ormsgpack.unpackb(item[1:])
    except ormsgpack.MsgpackDecodeError:
        return otherwise(item)
