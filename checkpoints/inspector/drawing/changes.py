"""A step's differences, with the words that changed marked."""

import re
from typing import Any, NamedTuple

from checkpoints.inspector.differences import Difference, place, without_common_ends
from checkpoints.inspector.drawing.folds import Fold, Locate, fold
from checkpoints.inspector.drawing.values import Address, locator
from workflows.conf import options

_CONTEXT = 200  # characters shown on each side of the words that changed
_MOST_MARKED = 3000


class Words(NamedTuple):
    """One side of a changed text, around the part that differs."""

    before: str
    changed: str
    after: str
    whole: str  # the address of the text, if some of it is left out


class Side(NamedTuple):
    name: str  # `old` or `new`
    words: Words | None
    fold: Fold | None


class Change(NamedTuple):
    place: str
    line: int | None
    sides: list[Side]
    writers: str


def change(address: Address, number: int, difference: Difference, writers: str) -> Change:
    """The step's difference with this `number`, counted from 1."""
    sides = []
    for name in {"added": ["new"], "removed": ["old"], "changed": ["old", "new"]}[difference.kind]:
        data, other = (difference.old, difference.new) if name == "old" else (difference.new, difference.old)
        locate = locator(address, difference=number, side=name)
        if isinstance(data, str) and (difference.line or isinstance(other, str)):
            sides.append(Side(name, _words(data, other, locate), None))
        else:
            sides.append(Side(name, None, fold("", data, [], locate)))
    return Change(place(difference.path), difference.line, sides, writers)


def _words(text: str, other: Any, locate: Locate) -> Words:
    if not isinstance(other, str) or max(len(text), len(other)) > options.MAX_TEXT_LENGTH:
        before, changed, after = "", text, ""
    else:
        own = re.split(r"\b", text)
        start, end, _ = without_common_ends(own, re.split(r"\b", other))
        before, changed, after = "".join(own[:start]), "".join(own[start:end]), "".join(own[end:])
    if len(changed) > _MOST_MARKED:
        return Words(before[-_CONTEXT:], changed[:_MOST_MARKED], "", locate([]))
    is_cut = max(len(before), len(after)) > _CONTEXT
    return Words(before[-_CONTEXT:], changed, after[:_CONTEXT], locate([]) if is_cut else "")
