"""Which messages a checkpoint brings, from its channel before and after. No database here."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from chat.messages.message import SUMMARY, Message, read_item
from threadfold.edits import align
from threadfold.values import Item


class Arrival(NamedTuple):
    """A message that may be new, or a rewrite. Its id decides; without one, `rewrites` does."""

    message: Message
    position: int
    write_id: int | None = None
    rewrites: int | None = None  # the digest of the message without an id that stood in its place


def arrivals(before: list[Item], after: list[Item]) -> Iterator[Arrival]:
    """What is in `after` and is not kept from `before`."""
    if after[: len(before)] == before:
        yield from _read(after, range(len(before), len(after)))
        return
    for removed, added in _gaps(before, after):
        old = [arrival.message for arrival in _read(before, removed) if arrival.message.id is None]
        # A message without an id stays the same one when it is given an id, or is written another way.
        new = list(_unknown(_read(after, added), Counter(message.digest for message in old)))
        if new and len(old) == len(removed) == 1 and len(new) == len(added):
            first = new[0].message
            if first.id is None and first.type == old[0].type and first.sub_type != SUMMARY:
                new[0] = new[0]._replace(rewrites=old[0].digest)
        yield from new


def _unknown(candidates: Iterator[Arrival], known: Counter[int]) -> Iterator[Arrival]:
    """Pass over each candidate whose digest is `known`, as often as it is."""
    for arrival in candidates:
        if known[arrival.message.digest] > 0:
            known[arrival.message.digest] -= 1
        else:
            yield arrival


def _read(items: list[Item], positions: range) -> Iterator[Arrival]:
    for position in positions:
        if message := read_item(items[position]):
            yield Arrival(message, position)


def _gaps(before: list[Item], after: list[Item]) -> Iterator[tuple[range, range]]:
    """Between the runs that are kept in order: the positions removed, and those added."""
    old = new = position = 0
    for part in align(before, after):
        start, count = (-1, 1) if isinstance(part, bytes) else part
        if start >= old:
            if position > new:
                yield range(old, start), range(new, position)
            old, new = start + count, position + count
        position += count
    if position > new:
        yield range(old, len(before)), range(new, position)
