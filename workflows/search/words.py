"""What a word is. It is decided here and not by the database, so that both databases find the same."""

import re
import unicodedata
from itertools import pairwise

from workflows.conf import options

LONGEST_WORD = 64
# Scripts with no spaces between words: Thai, Lao, Burmese, Khmer, kana and Chinese characters.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
)
# What `fold` makes of Markdown's marks. They can stand between two words, or inside one.
MARK = "*"

_RUN = re.compile(f"[{UNSPACED}]+|[^ {MARK}{UNSPACED}]+")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_SHORTEST_BEGINNING = 3
# Unicode does not take these apart, but people type them without the stroke or the ligature.
_PLAIN_LETTERS = {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "ʼ": " "}
# The combining classes of signs that make another letter, such as kana's voicing mark. The rest are accents.
_NOT_ACCENTS = (0, 8, 9)


class _Folded(dict[int, str]):
    """A table for `str.translate` that fills as characters are met."""

    def __missing__(self, code: int) -> str:
        caseless = unicodedata.normalize("NFKD", chr(code)).casefold()
        self[code] = "".join(map(_plain, unicodedata.normalize("NFKD", caseless)))
        return self[code]


def _plain(character: str) -> str:
    category = unicodedata.category(character)
    if character in "*`~":
        return MARK
    is_invisible = category == "Cf" or "VARIATION SELECTOR" in unicodedata.name(character, "")
    if is_invisible or unicodedata.combining(character) not in _NOT_ACCENTS:
        return ""
    if category == "So":  # an emoji is a word of its own
        return f" {character} "
    return _PLAIN_LETTERS.get(character, character) if category[0] in "LNM" else " "


_FOLDED = _Folded()


def fold(text: str) -> str:
    """Lower case, no accents, and a space for each punctuation mark. Each character is folded alone."""
    return text.translate(_FOLDED)


def runs(folded: str) -> list[str]:
    """The words of folded text. In an unspaced script, that is each unbroken stretch."""
    return _RUN.findall(folded)


def spaced(text: str) -> str:
    """The text's folded words with a space before and after each, so that SQL can look for one."""
    return f" {' '.join(runs(fold(text)))} "


def is_unspaced(run: str) -> bool:
    return bool(_UNSPACED.match(run))


def matches_longer_words(word: str) -> bool:
    """`cancel` finds `cancelled`, but `to` does not find `total`, nor `42` `4217`."""
    return is_unspaced(word) or (len(word) >= _SHORTEST_BEGINNING and not word.isdigit())


def to_index(text: str) -> set[str]:
    """The words under which a text is found."""
    folded = fold(text[: options.MAX_TEXT_LENGTH])[: 2 * options.MAX_TEXT_LENGTH]  # one sign can fold to 18
    found = set(runs(folded))
    if MARK in folded:
        found.update(runs(folded.replace(MARK, "")))
    last_characters = {run[-1] for run in found if is_unspaced(run)}  # no pair begins with them
    return last_characters.union(*map(_index_words, found))


def to_look_up(query: str) -> set[str]:
    """The words that the index must have for a text that holds the query."""
    return set().union(*map(_index_words, runs(fold(query))))


def _index_words(run: str) -> set[str]:
    """Where the ends of words are unknown, each pair of neighbouring characters stands for one."""
    if is_unspaced(run) and len(run) > 1:
        return {first + second for first, second in pairwise(run)}
    return {run[:LONGEST_WORD]}
