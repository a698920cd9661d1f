"""Working out a `DeltaChannel`'s value from its writes. No database here.

The real reducer is the user's code, which the server never runs. These are the usual ones: messages
merge by id, dicts merge by key with `None` removing, and other lists are appended to.
"""

from collections.abc import Iterable
from typing import Any

from checkpoints.encoding.json import from_json, is_unreadable, json_item, plain_item
from threadfold.values import NONE, Item, Value, content_of
from workflows.conf import options

_OVERWRITE = "__overwrite__"
_REMOVE_ALL = "__remove_all__"
_TYPES = {"user": "human", "assistant": "ai"}


class Reducer:
    """Applies the writes of one channel, and remembers the ids of the messages that it has read."""

    def __init__(self, channel: str) -> None:
        self._holds_messages = channel in options.MESSAGE_CHANNELS
        self._ids: dict[Item, str | None] = {}
        self._added_ids: set[str] = set()

    def apply(self, value: Value | None, writes: Iterable[Item]) -> Value | None:
        """The value after `writes`. `None` is a channel that has no value yet."""
        value = None if value is None else content_of(value)
        for item in writes:
            value = self._apply(value, plain_item(item))
        return value

    def additions(self, writes: Iterable[Item]) -> list[Any]:
        """What `writes` append to a list, judged without that list. Empty if they seem to do anything else.

        A message counts as new unless an earlier call has seen its id.
        """
        added = []
        for written in map(plain_item, writes):
            if not (isinstance(written, list) or _is_message(written)):
                return []
            added += written if isinstance(written, list) else [written]
        ids = set(filter(None, map(_message_id, added)))
        only_adds = ids.isdisjoint(self._added_ids) and not any(map(_removes, added))
        self._added_ids |= ids
        return added if only_adds else []

    def _apply(self, value: Value | None, written: Any) -> Value:
        if isinstance(written, dict) and (_OVERWRITE in written or written.get("type") == _OVERWRITE):
            value, written = None, written.get(_OVERWRITE, written.get("value"))
        one_item = self._holds_messages or isinstance(value, list) or _is_message(written)
        if isinstance(written, list) or one_item or is_unreadable(written):
            items = written if isinstance(written, list) else [] if written is None else [written]
            return self._extended(value if isinstance(value, list) else [], items)
        new = from_json(written)
        if isinstance(new, dict) and (value is None or isinstance(value, dict)):
            return {key: entry for key, entry in {**(value or {}), **new}.items() if new.get(key) != NONE}
        return new

    def _extended(self, before: list[Item], written: list[Any]) -> list[Item]:
        items: list[Item | None] = [*before]
        places = {self._id(item): place for place, item in enumerate(before)}
        for data in written:
            message_id, removes = _message_id(data), _removes(data)
            item = None if removes else json_item(_spelled_out(data) if self._holds_messages else data)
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
        if _is_message(data := plain_item(item)):
            by_words.setdefault(str(data["content"]), []).append((item, data))
    completed = []
    for item in derived:
        data = plain_item(item)
        alike = by_words.get(str(data["content"]), []) if _is_message(data) else []
        place = next((n for n, (_, whole) in enumerate(alike) if _is_part(data, whole)), None)
        completed.append(item if place is None else alike.pop(place)[0])
    return completed


def _is_part(message: dict[str, Any], whole: dict[str, Any]) -> bool:
    return all(value is None or whole.get(key, value) == value for key, value in message.items())


def _is_message(data: Any) -> bool:
    return isinstance(data, dict) and "content" in data and ("type" in data or "role" in data)


def _message_id(data: Any) -> str | None:
    return data["id"] if _is_message(data) and isinstance(data.get("id"), str) else None


def _removes(data: Any) -> bool:
    return _message_id(data) is not None and data.get("type") == "remove"


def _spelled_out(data: Any) -> Any:
    """LangChain's short forms of a message, as `{type, content}`."""
    if isinstance(data, str):
        data = ["user", data]
    if isinstance(data, list) and len(data) == 2 and isinstance(data[0], str):
        return {"type": _TYPES.get(data[0], data[0]), "content": data[1]}
    return data
