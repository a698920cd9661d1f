"""Any JSON value as a tree that folds. What is too large to send at once has the address of the rest."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from chat.messages.message import preview, read

ITEMS_PER_PAGE = 50
_CHARACTERS_PER_PAGE = 20_000
_SHORT_TEXT = 120
_SENT_AT_ONCE = 1500  # characters of JSON
_OPEN_AT_ONCE = 500
_DEEPEST_AT_ONCE = 4

Locate = Callable[..., str]  # gives the address of a `path`, with an `offset` or a `download`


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
    text = json.dumps(data, ensure_ascii=False)
    is_short = isinstance(data, str) and len(data) <= _SHORT_TEXT and "\n" not in data
    if is_short or not data or not isinstance(data, (str, list, dict)):
        return Fold(label, text)
    if len(text) > _SENT_AT_ONCE or depth >= _DEEPEST_AT_ONCE:
        return unread(label, summary(data), path, locate)
    whole = contents(label, data, path, locate, depth=depth)
    whole.opened = (
        (whole.summary != text or bool(whole.text)) and len(text) <= _OPEN_AT_ONCE and said(data) is None
    )
    return whole


def unread(label: str, described: str, path: list[Any], locate: Locate) -> Fold:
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
    return said(data) or preview(json.dumps(data, ensure_ascii=False), _SHORT_TEXT)


def said(data: Any) -> str | None:
    """What a message says, in one line. `None` for any other value."""
    message = read(data) if isinstance(data, dict) and "content" in data else None
    if message is None:
        return None
    calls = ", ".join(
        f"{call['name']} {json.dumps(call['args'], ensure_ascii=False)}" for call in message.tool_calls
    )
    return f"{message.type}{' failed' * message.failed}: {preview(message.content or calls, _SHORT_TEXT)}"
