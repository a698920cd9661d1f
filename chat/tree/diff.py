"""Which messages a checkpoint brings, from its channel before and after. No database here."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from django.utils.functional import cached_property

from chat.messages.message import SUMMARY, Message, read_item
from threadfold.edits import align
from threadfold.values import Item


@dataclass(slots=True)
class Arrival:
    """A message that a checkpoint brings. It is a rewrite if the branch has its id, or has `rewrites`."""

    message: Message
    position: int
    write_id: int | None = None
    rewrites: int | None = None  # the digest of the message that it took the place of
    shares_id: bool = False  # another message of the list has its id too, so the id says nothing


class _Gap(NamedTuple):
    """Between two runs of items that were kept: the positions that went, and those that came."""

    removed: range
    added: range


class ListChange:
    """One step of a channel that holds a list of messages."""

    def __init__(self, before: list[Item], after: list[Item]) -> None:
        self._before, self._after = before, after
        self._only_appends = after[: len(before)] == before
        appended = _Gap(range(0), range(len(before), len(after)))
        self._gaps = [appended] if self._only_appends else list(_gaps(before, after))
        # By position: the digest of a single message without an id that one of the same type replaced.
        self._replaced: dict[int, int] = {}

    def arrivals(self, is_on_branch: Callable[[str], bool]) -> list[Arrival]:
        """The messages that are new or changed. `is_on_branch` says whether an id has been seen."""
        found = [arrival for gap in self._gaps for arrival in self._arrivals_in(gap)]
        if window := self._whole_window(found):
            found = window
        elif self._replaced:
            for arrival in found:
                arrival.rewrites = self._replaced.get(arrival.position, arrival.rewrites)
        ids: set[str] = set()
        for arrival in found:
            message_id = arrival.message.id
            # GitLab sends a log entry again under its id in order to update it.
            if message_id and arrival.rewrites is None and "message_type" not in arrival.message.stored:
                arrival.shares_id = message_id in ids or (
                    is_on_branch(message_id) and message_id in self._kept_ids
                )
                ids.add(message_id)
        return found

    @cached_property
    def _kept_ids(self) -> set[str | None]:
        """The ids of the unchanged messages. It reads the whole list, so it is worked out only if needed."""
        added = {position for gap in self._gaps for position in gap.added}
        kept = (position for position in range(len(self._after)) if position not in added)
        return {arrival.message.id for arrival in _read(self._after, kept)}

    def _arrivals_in(self, gap: _Gap) -> list[Arrival]:
        added = list(_read(self._after, gap.added))
        if not gap.removed:
            return added
        removed = [arrival.message for arrival in _read(self._before, gap.removed)]
        # A message without an id stays the same one when it is given an id, or is spelled another way.
        unchanged = _Pool(removed, lambda message: None if message.id else message.digest)
        changed = [arrival for arrival in added if not unchanged.take(arrival.message.digest)]
        by_id = _Pool(removed, lambda message: message.id)
        by_words = _Pool(unchanged.rest(), lambda message: message.key_digest)  # as when images are dropped
        for arrival in changed:
            if old := by_id.take(arrival.message.id) or by_words.take(arrival.message.key_digest):
                arrival.rewrites = old.digest
        if changed and len(changed) == len(gap.added) and len(removed) == len(gap.removed) == 1:
            old, new = removed[0], changed[0].message
            if old.id is None and new.id is None and new.type == old.type and new.sub_type != SUMMARY:
                self._replaced[changed[0].position] = old.digest
        return changed

    def _whole_window(self, found: list[Arrival]) -> list[Arrival] | None:
        """Every message from the user's first on, if the list is a window that has moved past them all.

        From `[question, "OK"]` to `[another question, "OK"]`, an "OK" without an id looks as if it were
        kept. It is a new reply, because no question that it could have answered is left.
        """
        if self._only_appends or len(self._after) < len(self._before):
            return None
        if all(arrival.message.type != "user" for arrival in found):
            return None
        new = {arrival.position: arrival for arrival in found}
        window: list[Arrival] = []
        for arrival in _read(self._after, range(len(self._after))):
            message = arrival.message
            if not window and message.type != "user":
                continue
            if fresh := new.get(arrival.position):
                if fresh.rewrites is not None:
                    return None
            elif message.type != "agent" or message.id or message.tool_calls:
                return None
            window.append(arrival)
        if all(arrival.position in new for arrival in window):
            return None
        return [*(arrival for arrival in found if arrival.position < window[0].position), *window]


def without_renamed(arrivals: list[Arrival], earlier: list[Arrival]) -> list[Arrival]:
    """Drop each arrival that repeats an earlier one which had no id."""
    unnamed = _Pool(
        [each.message for each in earlier], lambda message: None if message.id else message.digest
    )
    return [arrival for arrival in arrivals if not unnamed.take(arrival.message.digest)]


class _Pool:
    """Messages that can each be taken once, by a key. Those whose key is `None` are left out."""

    def __init__(self, messages: list[Message], key: Callable[[Message], object]) -> None:
        self._left: dict[object, list[Message]] = defaultdict(list)
        for message in reversed(messages):
            self._left[key(message)].append(message)
        self._left.pop(None, None)

    def take(self, key: object) -> Message | None:
        return self._left[key].pop() if self._left.get(key) else None

    def rest(self) -> list[Message]:
        return [message for messages in self._left.values() for message in messages]


def _read(items: list[Item], positions: Iterable[int]) -> Iterator[Arrival]:
    for position in positions:
        if message := read_item(items[position]):
            yield Arrival(message, position)


def _gaps(before: list[Item], after: list[Item]) -> Iterator[_Gap]:
    """The places where two lists differ. An item that has moved behind a kept one counts as added."""
    old = new = position = 0
    for part in align(before, after):
        start, count = (-1, 1) if isinstance(part, bytes) else part
        if start >= old:
            if position > new:
                yield _Gap(range(old, start), range(new, position))
            old, new = start + count, position + count
        position += count
    if position > new:
        yield _Gap(range(old, len(before)), range(new, position))
