"""A step's differences, as the page shows them."""

import json
import re
from typing import Any, NamedTuple

from chat.messages.message import preview
from chat.pages.steps.addresses import address_at
from chat.pages.steps.folds import Fold, Locate, fold, said, summary
from checkpoints.inspector.differences import Difference, place, without_common_ends
from checkpoints.models import CheckpointHeader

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


def change(header: CheckpointHeader, number: int, difference: Difference) -> Change:
    """The step's difference with this `number`, counted from 1."""
    sides = []
    for name in {"added": ["new"], "removed": ["old"], "changed": ["old", "new"]}[difference.kind]:
        data, other = (difference.old, difference.new) if name == "old" else (difference.new, difference.old)
        locate = locator(header, difference=number, side=name)
        if isinstance(data, str) and (difference.line or isinstance(other, str)):
            sides.append(Side(name, _words(data, other, locate), None))
        else:
            sides.append(Side(name, None, fold("", data, [], locate)))
    return Change(place(difference.path), difference.line, sides)


def locator(header: CheckpointHeader, **root: Any) -> Locate:
    def locate(path: list[Any], **query: Any) -> str:
        return address_at(header, "step_value", **root, path=path and json.dumps(path), **query)

    return locate


def glimpse(difference: Difference) -> str:
    """A difference in one line."""
    if difference.kind == "added" and (message := said(difference.new)):
        return message
    where = place(difference.path)
    if difference.line:
        return f"{where}, line {difference.line}"
    if difference.kind == "changed":
        return f"{where}: {preview(summary(difference.old), 40)} → {summary(difference.new)}"
    return f"{where} = {summary(difference.new)}" if difference.kind == "added" else f"{where} removed"


def _words(text: str, other: str | None, locate: Locate) -> Words:
    if other is None:
        before, changed, after = "", text, ""
    else:
        own = re.split(r"\b", text)
        start, end, _ = without_common_ends(own, re.split(r"\b", other))
        before, changed, after = "".join(own[:start]), "".join(own[start:end]), "".join(own[end:])
    if len(changed) > _MOST_MARKED:
        return Words(before[-_CONTEXT:], changed[:_MOST_MARKED], "", locate([]))
    is_cut = max(len(before), len(after)) > _CONTEXT
    return Words(before[-_CONTEXT:], changed, after[:_CONTEXT], locate([]) if is_cut else "")
