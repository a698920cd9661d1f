"""Cutting JSON Lines, a JSON array or one object into conversations, with one of them in memory at a time.

This uses `json` on a sliding window, because `ijson` (3.6) changes or refuses what real exports hold: half of
an emoji, and `NaN`.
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
_NEXT_LINE = re.compile(r"\n[^\s\]}]")  # one that does not continue an indented value
_NOT_UTF8 = re.compile("[\udc80-\udcff]")  # how `surrogateescape` gives such a byte
_LONGEST_TOKEN = 16  # an error this near the window's end may only mean that a token is cut off
_STOPPED = "Nothing after it was read."
_decoder = json.JSONDecoder()


class Unreadable(Invalid):
    """Text that cannot be read at all, as opposed to JSON that is no conversation."""


def conversations(file: TextIO) -> Iterator[tuple[str, Any, int]]:
    """Each conversation's position, data and end in characters. If it is not JSON, the data is the error."""
    window = _Window(file)
    while window.next_character():
        position = f"line {window.line}"
        if window.opens_conversations():
            yield from _elements(window)
            continue
        try:
            yield position, window.take(), window.passed
        except Unreadable as error:
            rest = f"Reading goes on at line {window.line}." if window.skip_line() else _STOPPED
            yield position, Unreadable(f"{error} {rest}"), window.passed


def is_message(data: Any) -> bool:
    if not isinstance(data, dict) or "messages" in data or "conversations" in data:
        return False
    return not data.keys().isdisjoint(("role", "content", "lc")) or {"type", "data"} <= data.keys()


def _elements(window: "_Window") -> Iterator[tuple[str, Any, int]]:
    number = 0
    window.advance(1)
    while (character := window.next_character()) != "]":
        if character == ",":
            window.advance(1)
            continue
        number += 1
        position = f"line {window.line}, conversation {number}"
        try:
            yield position, window.take(), window.passed
        except Unreadable as error:
            yield position, Unreadable(f"{error} {_STOPPED}"), window.passed
            window.close()
            return
    window.advance(1)


class _Window:
    """The part of a file that has been read but not yet used."""

    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._at, self._ended = file, "", 0, False
        self.line, self._column, self.passed = 1, 0, 0

    def advance(self, count: int) -> None:
        self.line, self._column = self._place(self._at + count)
        self._at += count
        self.passed += count

    def close(self) -> None:
        self._at, self._ended = len(self._text), True

    def next_character(self) -> str:
        """Pass over spaces, and give what follows them. Empty at the end of the file."""
        self.advance(self._spaces(0))
        while self._at == len(self._text) and self._read_more():
            self.advance(self._spaces(0))
        return self._text[self._at : self._at + 1]

    def opens_conversations(self) -> bool:
        """Whether an array of conversations begins here, and not one conversation's list of messages."""
        if self._text[self._at] != "[":
            return False
        if len(self._text) - self._at < _CHUNK:
            self._read_more()
        try:
            first, _ = self._decode(1)
        except Unreadable:
            return self._text.startswith("]", self._at + 1 + self._spaces(1))
        return isinstance(first, dict | list) and not is_message(first)

    def take(self) -> Any:
        """The value here. A bad byte costs only that value, so its error is given and not raised."""
        data, end = self._decode(0)
        if byte := _NOT_UTF8.search(self._text, self._at, end):
            data = Unreadable(
                f"The text at {self._position(byte.start())} is not UTF-8. Save the file as UTF-8."
            )
        self.advance(end - self._at)
        return data

    def skip_line(self) -> bool:
        """Whether another line follows."""
        while not (match := _NEXT_LINE.search(self._text, self._at)):
            self.advance(len(self._text) - self._at - 1)
            if not self._read_more():
                self.close()
                return False
        self.advance(match.end() - 1 - self._at)
        return True

    def _decode(self, ahead: int) -> tuple[Any, int]:
        while True:
            try:
                return _decoder.raw_decode(self._text, self._at + ahead + self._spaces(ahead))
            except json.JSONDecodeError as error:
                in_text = error.msg.startswith("Unterminated string")
                if in_text or error.pos > len(self._text) - _LONGEST_TOKEN:
                    self._check_limits()
                    if self._read_more():
                        continue
                cause = f"{error.msg.removesuffix(' at')} at {self._position(error.pos)}"
                if in_text or error.pos >= len(self._text):
                    cause = "it ends too early, as if it was cut off"
                raise Unreadable(f"It is not valid JSON: {cause}.") from None
            except (ValueError, RecursionError) as error:  # too many digits, or nested too deeply
                raise Unreadable(f"It is not valid JSON: {error}.") from None

    def _check_limits(self) -> None:
        """Called before the window grows, when all that is in it belongs to one value."""
        text, most_bytes, most_items = self._text[self._at :], options.MAX_CHECKPOINT_BYTES, options.MAX_ITEMS
        if len(text) > most_bytes:
            raise Unreadable(f"It is larger than the limit of {most_bytes:,} bytes for one conversation.")
        if len(text) > most_items and json_items(text.encode(errors="replace")) > most_items:
            raise Unreadable(f"It is larger than the limit of {most_items:,} items for one conversation.")

    def _read_more(self) -> bool:
        """Double the window, so that a long value is decoded only a few times."""
        unused = len(self._text) - self._at
        size = max(_CHUNK, min(unused, options.MAX_CHECKPOINT_BYTES - unused))
        if more := "" if self._ended else self._file.read(size):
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
        return self.line, self._column + index - self._at
