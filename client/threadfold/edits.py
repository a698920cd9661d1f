"""Diffing and folding: how one value becomes the next. Plain functions over plain data.

An edit is a list, so that it is its own msgpack form:

    [WHOLE, value]
    [APPEND, length before, items]
    [SPLICE, parts]                      a part is a new item, or [start, count] of the old ones
    [MERGE, {key: edit}, removed keys, order]

Old keys keep their places and new ones come last. If that is not the result, `order` holds the parts
that splice those keys into it.
"""

from typing import Any, TypeAlias

from threadfold.values import Item, Value, size_of

WHOLE, APPEND, SPLICE, MERGE = range(4)
Edit: TypeAlias = list[Any]
Part: TypeAlias = Item | list[int]


def diff(before: Value | None, after: Value) -> Edit | None:
    """The edit that turns `before` into `after`, or `None` if they are the same."""
    if isinstance(before, list) and isinstance(after, list):
        if after[: len(before)] == before:
            return [APPEND, len(before), after[len(before) :]] if len(after) > len(before) else None
        parts = align(before, after)
        if any(isinstance(part, list) for part in parts):
            return [SPLICE, parts]
    elif isinstance(before, dict) and isinstance(after, dict):
        return _diff_dicts(before, after)
    elif before == after:
        return None
    return [WHOLE, after]


def _diff_dicts(before: dict[Item, Any], after: dict[Item, Any]) -> Edit | None:
    edits = {key: edit for key, entry in after.items() if (edit := diff(before.get(key), entry))}
    removed = [key for key in before if key not in after]
    natural = [key for key in before if key in after] + [key for key in after if key not in before]
    order = None if natural == list(after) else align(natural, list(after))
    if not (edits or removed or order):
        return None
    if len(edits) == len(after) and all(edit[0] == WHOLE for edit in edits.values()):
        return [WHOLE, after]
    return [MERGE, edits, removed, order]


def align(before: list[Item], after: list[Item]) -> list[Part]:
    """`after` as runs of `before` and new items, in linear time. No old item is used twice."""
    unused: dict[Item, list[int]] = {}
    for index in reversed(range(len(before))):
        unused.setdefault(before[index], []).append(index)
    used: set[int] = set()
    parts: list[Part] = []
    following = -1
    for item in after:
        if not (0 <= following < len(before) and following not in used and before[following] == item):
            places = unused.get(item, [])
            while places and places[-1] in used:
                places.pop()
            if not places:
                parts.append(item)
                following = -1
                continue
            following = places.pop()
            parts.append([following, 0])
        run: Any = parts[-1]
        run[1] += 1
        used.add(following)
        following += 1
    return parts


def apply(before: Any, edit: Edit, *, in_place: bool = False) -> Value:
    """The value after `edit`. Raises `ValueError` if the edit was made for another value.

    `in_place` may reuse `before`, which keeps a long run of appends linear.
    """
    kind = edit[0]
    if kind == WHOLE:
        return edit[1]
    if kind == APPEND and isinstance(before, list) and len(before) == edit[1]:
        if not in_place:
            return before + edit[2]
        before.extend(edit[2])
        return before
    if kind == SPLICE and isinstance(before, list):
        return _splice(before, edit[1])
    if kind == MERGE and isinstance(before, dict):
        _, edits, removed, order = edit
        after = before if in_place else dict(before)
        for key in removed:
            after.pop(key, None)
        for key, inner in edits.items():
            after[key] = apply(after.get(key), inner, in_place=in_place)
        if order is None:
            return after
        keys = _splice(list(after), order)
        if set(keys) == after.keys():
            return {key: after[key] for key in keys}
    raise ValueError("the change does not fit the value before it")


def _splice(before: list[Item], parts: list[Part]) -> list[Item]:
    after: list[Item] = []
    kept = 0
    for part in parts:
        if isinstance(part, bytes):
            after.append(part)
            continue
        start, count = part
        kept += count
        if start + count > len(before) or kept > len(before):
            raise ValueError("the change keeps more items than the value before it has")
        after += before[start : start + count]
    return after


def only_appends(edit: Edit) -> bool:
    return all(map(only_appends, edit[1].values())) if edit[0] == MERGE else edit[0] == APPEND


def new_items(edit: Edit) -> dict[int, Item]:
    """The items of the resulting list that the edit itself holds, by position."""
    if edit[0] == APPEND:
        return dict(enumerate(edit[2], edit[1]))
    if edit[0] == WHOLE and isinstance(edit[1], list):
        return dict(enumerate(edit[1]))
    found, position = {}, 0
    for part in edit[1] if edit[0] == SPLICE else ():
        if isinstance(part, bytes):
            found[position] = part
        position += 1 if isinstance(part, bytes) else part[1]
    return found


def extend(before: Value | None, added: Value) -> Value:
    """The `conversation` step action: extend a list, extend or overwrite a dict's keys, replace the rest."""
    if isinstance(before, list) and isinstance(added, list):
        return before + added
    if isinstance(before, dict) and isinstance(added, dict):
        merged: dict[Item, Any] = {key: extend(before.get(key), entry) for key, entry in added.items()}
        return {**before, **merged}
    return added


def weight_of(value: Value) -> int:
    """Roughly what it costs to read a value that is stored whole."""
    return size_of(value, per_item=64)
