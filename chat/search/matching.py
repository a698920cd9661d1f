"""Where a text holds the words of a query. It agrees with the index on what a word is."""

import re
from array import array
from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from typing import NamedTuple

from workflows.search import words

Span = tuple[int, int]
_MARK = re.escape(words.MARK)
_LETTER = f"[^ {_MARK}{words.UNSPACED}]"  # of folded text, in a script that has spaces
_MARKDOWN = re.compile(r"\*\*+|`+|~~")
_HEADING_MARKS = re.compile("^#{1,6}(?= )", re.MULTILINE)
_BEFORE, _AFTER = 50, 110  # characters of a passage on either side of its first word
_MOST_SPANS = 200  # of one word in one text


class Piece(NamedTuple):
    """A part of a passage."""

    text: str
    marked: bool


@dataclass
class Match:
    text: str
    spans: list[Span]  # of `text`, in order. If it has the words as a phrase, only those of the first one.
    words: set[str]  # those of the query that it holds
    is_phrase: bool

    @property
    def spellings(self) -> list[str]:
        """The matched words as the text writes them, without Markdown."""
        found = (_MARKDOWN.sub("", self.text[start:end]) for start, end in self.spans)
        return list(dict.fromkeys(filter(None, found)))

    def passage(self) -> list[Piece]:
        first, last = self.spans[0]
        start, end = max(first - _BEFORE, 0), min(last + _AFTER, len(self.text))
        if start:  # begin with a whole word
            start = max(start, self.text.find(" ", start, first) + 1)
        before = [Piece("…", False)] if start else []
        after = [Piece("…", False)] if end < len(self.text) else []
        # Spaces of the same length, so that the spans still hold.
        plain = replace(self, text=_HEADING_MARKS.sub(lambda marks: " " * len(marks[0]), self.text))
        return before + [Piece(_one_line(text), marked) for text, marked in plain.pieces(start, end)] + after

    def pieces(self, start: int, end: int) -> list[Piece]:
        """That part of the text, cut at the matches."""
        found, at = [], start
        for low, high in self.spans:
            if at <= low and high <= end:
                found += [Piece(self.text[at:low], False), Piece(self.text[low:high], True)]
                at = high
        return [piece for piece in [*found, Piece(self.text[at:end], False)] if piece.text]


class Matcher:
    def __init__(self, query: str) -> None:
        asked = words.runs(words.fold(query))
        self.words = set(asked)
        self._each = {word: re.compile(_pattern(word)) for word in asked}
        self._phrase = re.compile(f"[ {_MARK}]*".join(map(_pattern, asked)))
        self._typed = re.compile(r"\s+".join(map(re.escape, query.split())), re.IGNORECASE)

    def match(self, text: str) -> Match | None:
        """Where it holds any of the words."""
        folded = words.fold(text)
        held = {word: pattern for word, pattern in self._each.items() if pattern.search(folded)}
        if not held:
            return None
        phrase = self._phrase.search(folded) if len(held) == len(self.words) else None
        within = phrase.span() if phrase and len(held) > 1 else (0, len(folded))
        found = (islice(pattern.finditer(folded, *within), _MOST_SPANS) for pattern in held.values())
        spans = sorted(each.span() for matches in found for each in matches)
        return Match(text, _in_original(text, spans), set(held), is_phrase=bool(phrase))

    def match_as_typed(self, text: str) -> Match | None:
        """For what is no whole word: the middle of one, or signs such as `=>`."""
        found = self._typed.search(text)
        return Match(text, [found.span()], self.words, is_phrase=True) if found else None

    def marked(self, text: str) -> list[Piece]:
        """The whole of a short text, with any of the words marked."""
        match = self.match(text)
        return match.pieces(0, len(text)) if match else [Piece(text, False)]


def _pattern(word: str) -> str:
    letters = f"{_MARK}*".join(map(re.escape, word))
    if words.is_unspaced(word):
        return letters
    return f"(?<!{_LETTER}){letters}" + ("" if words.matches_longer_words(word) else f"(?!{_LETTER})")


def _in_original(text: str, spans: list[Span]) -> list[Span]:
    """Folding changes lengths: `ß` becomes two letters, and an accent none."""
    if text.isascii():
        return spans
    ends = array("I", accumulate(len(words.fold(character)) for character in text))
    found = []
    for low, high in spans:
        last = bisect_right(ends, high - 1)
        found.append((bisect_right(ends, low), bisect_right(ends, ends[last])))  # with the accents after it
    return found


def _one_line(text: str) -> str:
    return re.sub(r"\s+", " ", _MARKDOWN.sub("", text))
