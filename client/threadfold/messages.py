"""Serialising only those messages of a long list that have changed since it was last saved.

A node may change any message in place, so each is still looked at. But taking its fingerprint is several
times quicker than serialising it.
"""

from collections.abc import Callable
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import ormsgpack
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from threadfold.values import PLAIN_ONLY, Item, size_of

_TAGS: dict[type, int] = {
    kind: tag for tag, kind in enumerate((HumanMessage, AIMessage, ToolMessage, SystemMessage))
}
_FIELDS = attrgetter("__dict__", "__pydantic_extra__")
_BATCH = 200


class Dumped(NamedTuple):
    """A list of messages, serialised."""

    items: list[Item]
    fingerprints: bytes  # joined
    ends: list[int]  # 0, then where each fingerprint ends

    @property
    def size(self) -> int:
        return size_of(self.items, 96) + len(self.fingerprints)


NOTHING = Dumped([], b"", [0])


def are_messages(values: list[Any]) -> bool:
    return bool(values) and type(values[0]) in _TAGS


def dump_messages(messages: list[Any], before: Dumped, dump: Callable[[Any], Item]) -> Dumped:
    kept = min(len(messages), len(before.items))
    known: dict[bytes, Item] = {}
    if not _starts_alike(messages[:kept], before):
        each_before = zip(pairwise(before.ends), before.items, strict=True)
        known, kept = {before.fingerprints[start:end]: item for (start, end), item in each_before}, 0
    items, ends = before.items[:kept], before.ends[: kept + 1]
    fingerprints = [before.fingerprints[: ends[-1]]]
    for message in messages[kept:]:
        fingerprint = _fingerprint(message)
        if not (item := fingerprint and known.get(fingerprint)):
            item = dump(message)
            if _fingerprint(message) != fingerprint:  # the next node, in another thread, has just changed it
                fingerprint = b""
        items.append(item)
        fingerprints.append(fingerprint)
        ends.append(ends[-1] + len(fingerprint))
    return Dumped(items, b"".join(fingerprints), ends)


def _starts_alike(messages: list[Any], before: Dumped) -> bool:
    """The usual case, checked a batch at a time so that a long list needs no second copy in memory."""
    for first in range(0, len(messages), _BATCH):
        batch = messages[first : first + _BATCH]
        now, start, end = _fingerprints(batch), before.ends[first], before.ends[first + len(batch)]
        if now is None or len(now) != end - start or not before.fingerprints.startswith(now, start):
            return False
    return True


def _fingerprint(message: Any) -> bytes:
    """Empty for a message whose item must not be reused."""
    return bytes(_fingerprints([message]) or b"")


def _fingerprints(messages: list[Any]) -> memoryview | None:
    """Bytes that are equal only for messages that serialise equally. `==` would take `1` for `True`.

    Those of a list are those of its messages, joined. `None` if one is not a stock message of plain data.
    """
    tags = map(_TAGS.__getitem__, map(type, messages))
    try:
        parts = list(zip(tags, map(_FIELDS, messages), strict=True))
        packed = ormsgpack.packb(parts, option=PLAIN_ONLY)
    except (KeyError, ormsgpack.MsgpackEncodeError):
        return None
    header = 1 if len(parts) < 16 else 3  # which holds the list's length
    return memoryview(packed)[header:]
