"""Cutting JSON Lines, a JSON array or one object into conversations, with one of them in memory at a time.

This uses `json` on a sliding window, because `ijson` (3.6) changes or refuses what real exports hold. Its C
backend turns half of an emoji into `?`, or fails on it. That and its Python backend both refuse `NaN`, cannot
go on after a bad line, and name no line in their errors.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from threadfold.errors import Invalid
from workflows.conf import options
from workflows.limits import json_items

_CHUNK = 2**18
_SPACE = re.compile(r"[\s\ufeff]*")  # joined files have a byte-order mark in the middle
_NOT_UTF8 = re.compile("[\udc80-\udcff]")  # how `surrogateescape` gives such a byte
_LONGEST_TOKEN = 16  # an error this near the window's end may only mean that a token is cut off
_decoder = json.JSONDecoder()


class Unreadable(Invalid):
    """Text that cannot be read at all, as opposed to JSON that is no conversation."""


class NotJSON(Unreadable):
    """Its end is unknown, so what follows on its line is lost with it."""


def conversations(file: TextIO) -> Iterator[tuple[str, Any, int]]:
    """Each conversation's position, data and end in characters. If it is not JSON, the data is the error."""
    window, first_loose, loose = _Window(file), "", 0
    for position, data in _values(window):
        if _is_message(data):
            first_loose, loose = first_loose or position, loose + 1
        else:
            yield position, data, window.passed
    if loose:
        problem = f"{loose} lines hold one message each. Put a conversation's messages in one list."
        yield first_loose, Invalid(problem), window.passed


def _is_message(data: Any) -> bool:
    if not isinstance(data, dict) or "messages" in data or "conversations" in data:
        return False
    return "role" in data or "content" in data or "lc" in data or {"type", "data"} <= data.keys()


def _values(window: "_Window") -> Iterator[tuple[str, Any]]:
    while window.next_character():
        if window.opens_conversations():
            yield from _elements(window)
        else:
            yield f"line {window.line}", window.take(indent=0)


def _elements(window: "_Window") -> Iterator[tuple[str, Any]]:
    number, last_line = 0, window.line
    window.advance(1)
    while (character := window.next_character()) != "]":
        if not character:
            yield f"line {window.line}", NotJSON("The file ends inside its array, so it was cut off.")
            return
        if character == ",":
            window.advance(1)
            continue
        number += 1
        position, begins_line = f"line {window.line}, conversation {number}", window.line > last_line
        data = window.take(indent=window.column if begins_line else 0)
        yield position, data
        if not isinstance(data, NotJSON):
            last_line = window.line
        elif not begins_line or not window.next_character():
            return
    window.advance(1)


class _Window:
    """The part of a file that has been read but not yet used."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._at = file, "", 0
        self.line, self.column, self.passed = 1, 0, 0

    def advance(self, count: int) -> None:
        self.line, self.column = self._place(self._at + count)
        self._at += count
        self.passed += count

    def next_character(self) -> str:
        """Pass over spaces, and give what follows them. Empty at the end of the file."""
        self.advance(self._spaces(0))
        while self._at == len(self._text) and self._read_more():
            self.advance(self._spaces(0))
        return self._text[self._at : self._at + 1]

    def opens_conversations(self) -> bool:
        """Whether an array begins here that is not one conversation's list of messages."""
        if self._text[self._at] != "[":
            return False
        if len(self._text) - self._at < _CHUNK:
            self._read_more()
        try:
            first, _ = self._decode(1 + self._spaces(1))
        except NotJSON:
            return True
        return not _is_message(first)

    def take(self, indent: int) -> Any:
        """The value here. After an error, go on at the next line that opens a value at most this far in."""
        try:
            data, length = self._decode(0)
        except NotJSON as error:
            found = self._skip_to(re.compile(rf"\n\ufeff?[ \t]{{0,{indent}}}(?=[\[{{])"), indent + 3)
            rest = f"Reading goes on at line {self.line}." if found else "Nothing after it could be read."
            return NotJSON(f"{error} {rest}")
        if problem := self._bad_byte(self._at + length):
            data = Unreadable(problem)
        self.advance(length)
        return data

    def _bad_byte(self, end: int) -> str | None:
        if byte := _NOT_UTF8.search(self._text, self._at, end):
            return f"The byte at {self._position(byte.start())} is not UTF-8. Save the file as UTF-8."
        return None

    def _decode(self, ahead: int) -> tuple[Any, int]:
        while True:
            try:
                data, end = _decoder.raw_decode(self._text, self._at + ahead)
                return data, end - self._at
            except json.JSONDecodeError as error:
                near_end = error.pos > len(self._text) - _LONGEST_TOKEN
                cut_off = near_end or error.msg.startswith("Unterminated string")
                if cut_off:
                    self._check_limits()
                if not (cut_off and self._read_more()):
                    cause = f"{error.msg.removesuffix(' at')} at {self._position(error.pos)}"
                    problem = self._bad_byte(error.pos + 1) or f"It is not valid JSON: {cause}."
                    raise NotJSON(problem) from None
            except (ValueError, RecursionError) as error:  # too many digits, or nested too deeply
                raise NotJSON(f"It is not valid JSON: {error}.") from None

    def _check_limits(self) -> None:
        """Called before the window grows, when all that is in it belongs to one value."""
        size = len(self._text) - self._at
        if size > options.MAX_CHECKPOINT_BYTES:
            limit = f"{options.MAX_CHECKPOINT_BYTES:,} bytes"
        elif size > options.MAX_ITEMS and self._items() > options.MAX_ITEMS:
            limit = f"{options.MAX_ITEMS:,} items"
        else:
            return
        raise NotJSON(f"It is larger than the limit of {limit} for one conversation.")

    def _items(self) -> int:
        return json_items(self._text[self._at :].encode(errors="replace"))

    def _skip_to(self, pattern: re.Pattern[str], longest: int) -> bool:
        while not (match := pattern.search(self._text, self._at)):
            self.advance(max(len(self._text) - self._at - longest, 0))
            if not self._read_more():
                self.advance(len(self._text) - self._at)
                return False
        self.advance(match.end() - self._at)
        return True

    def _read_more(self) -> bool:
        """Double the window, so that a long value is decoded only a few times."""
        unused = len(self._text) - self._at
        more = self._file.read(max(_CHUNK, min(unused, options.MAX_CHECKPOINT_BYTES - unused)))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _spaces(self, ahead: int) -> int:
        spaces = _SPACE.match(self._text, self._at + ahead)
        return len(spaces[0]) if spaces else 0

    def _position(self, index: int) -> str:
        line, column = self._place(index)
        return f"line {line}, column {column + 1}"

    def _place(self, index: int) -> tuple[int, int]:
        if lines := self._text.count("\n", self._at, index):
            return self.line + lines, index - self._text.rfind("\n", self._at, index) - 1
        return self.line, self.column + index - self._at
