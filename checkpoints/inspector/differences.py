"""What differs between two values, as the smallest parts that do. No database here."""

import json
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from checkpoints.encoding.json import is_unreadable, plain, plain_item
from threadfold.edits import APPEND, MERGE, Edit
from threadfold.values import Item, Value, content_of, hash64
from workflows.conf import options

Path = tuple[str | int, ...]  # a channel, then keys and positions
_ABSENT: Any = object()
_MOST_PAIRS = 25_000_000  # matching takes quadratic time, so a larger changed part counts as replaced whole


class Difference(NamedTuple):
    """An item's position is the one that it has afterwards, or had if it was removed."""

    path: Path
    kind: Literal["added", "removed", "changed"]
    old: Any
    new: Any
    line: int | None = None  # in a text: `old` and `new` are whole lines, from this one of the new text on


def place(path: Path) -> str:
    """Such as `messages[3].content` or `files["/a.md"]`."""
    parts = (
        f".{key}" if isinstance(key, str) and key.isidentifier() else json.dumps([key], ensure_ascii=False)
        for key in path[1:]
    )
    return f"{path[0]}{''.join(parts)}"


def differences(path: Path, before: Value | None, after: Value | None) -> Iterator[Difference]:
    """`None` is a value that is absent. Only the items whose bytes differ are decoded."""
    old, new = (None if value is None else content_of(value) for value in (before, after))
    if old is None and new and not isinstance(new, bytes):
        old = type(new)()  # a first list or dict is shown item by item, like those that follow
    if old == new:
        return
    if isinstance(old, list) and isinstance(new, list):
        start, old_end, new_end = without_common_ends(old, new)
        yield from _of_lists(path, _plain(old[start:old_end]), _plain(new[start:new_end]), start)
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            if old.get(key) != new.get(key):
                yield from _of_entry((*path, str(plain_item(key))), old.get(key), new.get(key))
    else:
        yield from _of_data(path, _plain(old), _plain(new))


def only_appends(edit: Edit) -> bool:
    """Whether an edit tells all its differences without the value that it applies to."""
    if edit[0] == MERGE:
        _, inner, removed, _ = edit
        return not removed and all(map(only_appends, inner.values()))
    return bool(edit[0] == APPEND)


def appended(path: Path, edit: Edit) -> Iterator[Difference]:
    """The differences of an edit that `only_appends`."""
    if edit[0] == MERGE:
        for key, inner in edit[1].items():
            # The empty key is no part of the value: it holds the list of a `DeltaChannel`'s snapshot.
            yield from appended((*path, str(plain_item(key))) if key else path, inner)
    else:
        _, length, items = edit
        for position, item in enumerate(items, length):
            yield Difference((*path, position), "added", None, plain_item(item))


def _of_entry(path: Path, old: Value | None, new: Value | None) -> Iterator[Difference]:
    return _of_data(path, _ABSENT, _plain(new)) if old is None else differences(path, old, new)


def _plain(value: Value | None) -> Any:
    return _ABSENT if value is None else plain(value, _told_apart)


def _told_apart(item: Item) -> Any:
    """Two encrypted items of one length would read the same."""
    data = plain_item(item)
    return {**data, "hash": f"{hash64(item):016x}"} if is_unreadable(data) else data


def _of_data(path: Path, old: Any, new: Any) -> Iterator[Difference]:
    if old is _ABSENT:
        yield Difference(path, "added", None, new)
    elif new is _ABSENT:
        yield Difference(path, "removed", old, None)
    elif isinstance(old, dict) and isinstance(new, dict) and not is_unreadable(old):
        for key in {**old, **new}:
            yield from _of_data((*path, key), old.get(key, _ABSENT), new.get(key, _ABSENT))
    elif isinstance(old, list) and isinstance(new, list):
        yield from _of_lists(path, old, new, 0)
    elif isinstance(old, str) and isinstance(new, str) and _are_compared_by_line(old, new):
        yield from _of_texts(path, old, new)
    elif type(old) is not type(new) or old != new:
        yield Difference(path, "changed", old, new)


def _of_lists(path: Path, old: list[Any], new: list[Any], offset: int) -> Iterator[Difference]:
    for old_places, new_places in _runs([*map(_identity, old)], [*map(_identity, new)], with_equal=True):
        for i, j in zip_longest(old_places, new_places):
            if i is not None and j is not None and _id(old[i]) == _id(new[j]):
                yield from _of_data((*path, offset + j), old[i], new[j])
                continue
            if i is not None:
                yield Difference((*path, offset + i), "removed", old[i], None)
            if j is not None:
                yield Difference((*path, offset + j), "added", None, new[j])


def _are_compared_by_line(old: str, new: str) -> bool:
    return max(len(old), len(new)) <= options.MAX_TEXT_LENGTH and ("\n" in old or "\n" in new)


def _of_texts(path: Path, old: str, new: str) -> Iterator[Difference]:
    old_lines, new_lines = old.split("\n"), new.split("\n")
    for removed, added in _runs(old_lines, new_lines, with_equal=False):
        yield Difference(
            path,
            "changed" if removed and added else "added" if added else "removed",
            "\n".join(old_lines[removed.start : removed.stop]) if removed else None,
            "\n".join(new_lines[added.start : added.stop]) if added else None,
            added.start + 1,
        )


def _id(item: Any) -> Any:
    return item.get("id") if isinstance(item, dict) else None


def _identity(item: Any) -> str:
    """An item with an id stays the same one, whatever else changes in it."""
    return json.dumps(item if _id(item) is None else {"id": _id(item)}, sort_keys=True)


def _runs(old: list[str], new: list[str], *, with_equal: bool) -> Iterator[tuple[range, range]]:
    """Pairs of the positions that stand for each other: those that differ, and `with_equal` the rest too."""
    start, old_end, new_end = without_common_ends(old, new)
    runs = [("equal", range(start), range(start))]
    if (old_end - start) * (new_end - start) > _MOST_PAIRS:
        runs.append(("replace", range(start, old_end), range(start, new_end)))
    else:
        for tag, a, b, c, d in SequenceMatcher(None, old[start:old_end], new[start:new_end]).get_opcodes():
            runs.append((tag, range(start + a, start + b), range(start + c, start + d)))
    runs.append(("equal", range(old_end, len(old)), range(new_end, len(new))))
    return ((one, other) for tag, one, other in runs if with_equal or tag != "equal")


def without_common_ends(old: Sequence[Any], new: Sequence[Any]) -> tuple[int, int, int]:
    """Where the two begin to differ, and where each stops."""
    start, old_end, new_end = 0, len(old), len(new)
    while start < min(old_end, new_end) and old[start] == new[start]:
        start += 1
    while start < min(old_end, new_end) and old[old_end - 1] == new[new_end - 1]:
        old_end, new_end = old_end - 1, new_end - 1
    return start, old_end, new_end
