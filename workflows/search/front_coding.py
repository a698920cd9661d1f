"""Sorted words in little space: `book booked both` is stored as `AbookEedCth`.

A capital says how many characters a word shares with the one before: A is none, B is one. Folded words hold
no capitals. PostgreSQL reads the same format, in the function that the migration creates.
"""

import re
from collections.abc import Iterable
from os.path import commonprefix
from string import ascii_uppercase

_PACKED_WORD = re.compile("([A-Z])([^A-Z]*)")


def encode(words: Iterable[str]) -> str:
    pieces, previous = [], ""
    for word in sorted(words):
        shared = min(len(commonprefix([previous, word])), len(ascii_uppercase) - 1)  # noqa: RUF071 (not paths)
        pieces.append(ascii_uppercase[shared] + word[shared:])
        previous = word
    return "".join(pieces)


def decode(packed: str) -> list[str]:
    words, word = [], ""
    for capital, rest in _PACKED_WORD.findall(packed):
        word = word[: ascii_uppercase.index(capital)] + rest
        words.append(word)
    return words
