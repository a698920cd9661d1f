"""Working out a `DeltaChannel`'s value from its writes. No database here.

Only a hosted graph's own reducer can be run. Without it, messages merge by id and `files` merge by key, as
LangGraph and `deepagents` do it. Nothing is guessed about any other channel: its value lists its writes.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from checkpoints.encoding.json import from_json, json_item, plain, plain_item
from threadfold.values import NONE, Item, Value, content_of
from workflows.conf import options

FILES = "files"
# The keys of a value that could not be reduced: its last known value, if it has one, and the writes since.
SNAPSHOT, WRITES = "$snapshot", "$writes"
_SNAPSHOT_KEY, _WRITES_KEY = json_item(SNAPSHOT), json_item(WRITES)
_OVERWRITE = "__overwrite__"
_REMOVE_ALL = "__remove_all__"
_TYPES = {"user": "human", "assistant": "ai"}

# A graph's own reducer. It gives the value after the writes, or `None` if it cannot be run on them.
OwnReducer = Callable[[Value | None, Sequence[Item]], Value | None]


def without_overwrite(written: Any, *, of_messages: bool) -> tuple[Any, bool]:
    """What a write holds, and whether that was wrapped in LangGraph's `Overwrite`."""
    if isinstance(written, dict):
        if written.keys() == {_OVERWRITE}:
            return written[_OVERWRITE], True
        if written.get("type") == _OVERWRITE and "value" in written:
            return written["value"], True
        if of_messages and written.keys() == {"value"}:  # earlier versions of LangGraph stored no `type`
            return written["value"], True
    return written, False


def is_unreduced(value: Value | None) -> bool:
    return isinstance(value, dict) and _WRITES_KEY in value


class Reducer:
    """Applies the writes of one channel, and remembers the ids of the messages that it has read."""

    def __init__(self, channel: str, own: OwnReducer | None = None) -> None:
        self._own = own
        self._is_message_channel = channel in options.MESSAGE_CHANNELS
        self._holds_files = channel == FILES
        self._ids: dict[Item, str | None] = {}
        self._added_ids: set[str] = set()

    def apply(self, value: Value | None, writes: Sequence[Item]) -> Value | None:
        """The value after `writes`. `None` is a channel that has no value yet."""
        value = None if value is None else content_of(value)
        if writes and self._own and not is_unreduced(value):
            reduced = self._own(value, writes)
            if reduced is not None:
                return reduced
        for item in writes:
            value = self._apply(value, item)
        return value

    def additions(self, writes: Iterable[Item]) -> list[Any]:
        """The messages that `writes` append, judged without the list. Empty if they seem to do anything else.

        A message counts as new unless an earlier call has seen its id.
        """
        added = [each for written in map(plain_item, writes) for each in _listed(written)]
        if not all(map(is_message, added)):
            return []
        ids = set(filter(None, map(_message_id, added)))
        only_adds = ids.isdisjoint(self._added_ids) and not any(map(_removes, added))
        self._added_ids |= ids
        return added if only_adds else []

    def _apply(self, value: Value | None, item: Item) -> Value:
        written, overwrites = without_overwrite(plain_item(item), of_messages=self._is_message_channel)
        if overwrites:
            value = None
        if self._is_message_channel or _are_messages(value, _listed(written)):
            return self._extended(value if isinstance(value, list) else [], _listed(written))
        new = from_json(written)
        if overwrites:
            return new
        if isinstance(value, dict) and is_unreduced(value):
            return {**value, _WRITES_KEY: [*_listed(value[_WRITES_KEY]), item]}
        if self._holds_files and isinstance(new, dict) and isinstance(value, dict | None):
            return {key: entry for key, entry in {**(value or {}), **new}.items() if new.get(key) != NONE}
        snapshot = {} if value is None else {_SNAPSHOT_KEY: json_item(plain(value))}
        return {**snapshot, _WRITES_KEY: [item]}

    def _extended(self, before: list[Item], written: list[Any]) -> list[Item]:
        items: list[Item | None] = [*before]
        places = {self._id(item): place for place, item in enumerate(before)}
        for data in written:
            message_id, removes = _message_id(data), _removes(data)
            item = None if removes else json_item(_spelled_out(data) if self._is_message_channel else data)
            if removes and message_id == _REMOVE_ALL:
                items, places = [], {}
            elif message_id is not None and message_id in places:
                items[places.pop(message_id) if removes else places[message_id]] = item
            elif not removes:
                places[message_id] = len(items)
                items.append(item)
        return [item for item in items if item is not None]

    def _id(self, item: Item) -> str | None:
        if item not in self._ids:
            self._ids[item] = _message_id(plain_item(item))
        return self._ids[item]


def as_in_snapshot(derived: Value, snapshot: Value) -> Value:
    """`derived`, with each message that the real reducer only completed in the form that it gave it.

    A reducer turns `("user", "Hi")` into a whole message with an id. That is no change of the message.
    """
    real = content_of(snapshot)
    if not (isinstance(derived, list) and isinstance(real, list)):
        return derived
    by_words: dict[str, list[tuple[Item, dict[str, Any]]]] = {}
    for item in real:
        if is_message(data := plain_item(item)):
            by_words.setdefault(str(data["content"]), []).append((item, data))
    completed = []
    for item in derived:
        data = plain_item(item)
        alike = by_words.get(str(data["content"]), []) if is_message(data) else []
        place = next((n for n, (_, whole) in enumerate(alike) if _is_part(data, whole)), None)
        completed.append(item if place is None else alike.pop(place)[0])
    return completed


def _is_part(message: dict[str, Any], whole: dict[str, Any]) -> bool:
    return all(value is None or whole.get(key, value) == value for key, value in message.items())


def _listed(written: Any) -> list[Any]:
    return written if isinstance(written, list) else [] if written is None else [written]


def _are_messages(value: Value | None, written: list[Any]) -> bool:
    """Whether a channel's first item, and all that is written to it, are messages."""
    if not isinstance(value, list | None):
        return False
    known = [*map(plain_item, (value or [])[:1]), *written]
    return bool(known) and all(map(is_message, known))


def is_message(data: Any) -> bool:
    return isinstance(data, dict) and "content" in data and ("type" in data or "role" in data)


def _message_id(data: Any) -> str | None:
    return data["id"] if is_message(data) and isinstance(data.get("id"), str) else None


def _removes(data: Any) -> bool:
    return _message_id(data) is not None and data.get("type") == "remove"


def _spelled_out(data: Any) -> Any:
    """LangChain's short forms of a message, as `{type, content}`."""
    if isinstance(data, str):
        data = ["user", data]
    if isinstance(data, list) and len(data) == 2 and isinstance(data[0], str):
        return {"type": _TYPES.get(data[0], data[0]), "content": data[1]}
    return data
