"""Any JSON value as a tree that folds. What is too large to send at once has the address of the rest."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from django.utils.text import Truncator

ITEMS_PER_PAGE = 50
_CHARACTERS_PER_PAGE = 20_000
_SHORT_TEXT = 120
_SENT_AT_ONCE = 1500  # characters of JSON
_OPEN_AT_ONCE = 500
_DEEPEST_AT_ONCE = 4

_LONGEST_KEY = 1000  # a longer one would not fit in an address

Locate = Callable[..., str]  # gives the address of a `path`, with an `offset` or a `download`
# An app that knows what a message is adds a function here, which says one in a line, and else gives `None`.
describers: list[Callable[[Any], str | None]] = []


@dataclass
class Fold:
    label: str
    summary: str
    address: str = ""  # of its contents; empty if the summary is all of it
    download: str = ""
    loaded: bool = False  # the contents are here
    opened: bool = False
    text: str = ""
    children: list["Fold"] = field(default_factory=list)
    more: str = ""  # the address of the next page of contents
    left: int = 0


def fold(label: str, data: Any, path: list[Any], locate: Locate, depth: int = 0) -> Fold:
    if len(label) > _LONGEST_KEY:
        return Fold(shortened(label), summary(data))
    text = start_of_json(data, _SENT_AT_ONCE)
    is_short = isinstance(data, str) and len(data) <= _SHORT_TEXT and "\n" not in data
    if is_short or not data or not isinstance(data, (str, list, dict)):
        return Fold(label, text)
    if len(text) > _SENT_AT_ONCE or depth >= _DEEPEST_AT_ONCE:
        return unread(label, summary(data), path, locate)
    whole = contents(label, data, path, locate, depth=depth)
    says_more = whole.summary != text or bool(whole.text)
    whole.opened = says_more and len(text) <= _OPEN_AT_ONCE and _described(data) is None
    return whole


def unread(label: str, described: str, path: list[Any], locate: Locate) -> Fold:
    """A fold whose contents are fetched when it is opened."""
    return Fold(label, described, locate(path), locate(path, download=1))


def contents(label: str, data: Any, path: list[Any], locate: Locate, offset: int = 0, depth: int = 0) -> Fold:
    """One page of a text, a list or a dict."""
    whole = unread(label, summary(data), path, locate)
    whole.loaded = True
    if isinstance(data, (list, dict)):
        end = offset + ITEMS_PER_PAGE
        entries = islice(data.items() if isinstance(data, dict) else enumerate(data), offset, end)
        whole.children = [fold(str(key), inner, [*path, key], locate, depth + 1) for key, inner in entries]
    else:
        data, end = data if isinstance(data, str) else json.dumps(data), offset + _CHARACTERS_PER_PAGE
        whole.text = data[offset:end]
    if len(data) > end:
        whole.more, whole.left = locate(path, offset=end), len(data) - end
    return whole


def summary(data: Any) -> str:
    """A value in one line."""
    if isinstance(data, list) and data:
        return f"{len(data):,} item{'s' * (len(data) > 1)}"
    return _described(data) or shortened(start_of_json(data, _SHORT_TEXT))


def shortened(text: str, length: int = _SHORT_TEXT) -> str:
    return Truncator(text[: length + 1]).chars(length)


def _described(data: Any) -> str | None:
    return next(filter(None, (describe(data) for describe in describers)), None)


def start_of_json(data: Any, length: int) -> str:
    """The JSON of `data`, up to one character past `length`. Of a large value, the rest is not encoded."""
    text = ""
    for piece in json.JSONEncoder(ensure_ascii=False).iterencode(data):
        text += piece[: length + 1 - len(text)]
        if len(text) > length:
            break
    return text
