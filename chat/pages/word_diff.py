"""Marking the words that differ between two pieces of the server's own HTML."""

import re

from rapidfuzz.distance import Indel

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese go character by character
_TAG = r"""<(?!math\b)(?:[^>"]|"[^"]*")*>"""
_WORD = rf"<math\b.*?</math>|&#?\w+;|[^\W{_UNSPACED}]+|\S"  # a formula counts as one word
_PIECE = re.compile(rf"(?P<tag>{_TAG})|(?P<word>{_WORD})", re.DOTALL)
_LONGEST_HTML = 300_000
_MOST_WORDS = 20_000  # the comparison's memory grows with the square of this
# Two texts that are less alike than this share single words only by chance.
_RELATED = 0.5
_SHORTEST_PHRASE = 3


def mark_differences(first: str, second: str) -> tuple[str, str] | None:
    """Both texts, with a `<mark>` around the words that the other lacks. `None` if they are too long."""
    if max(len(first), len(second)) > _LONGEST_HTML:
        return None
    places = [[each for each in _PIECE.finditer(html) if each["word"]] for html in (first, second)]
    words = [[each[0] for each in side] for side in places]
    if max(map(len, words)) > _MOST_WORDS:
        return None
    blocks = [block for block in Indel.opcodes(*words).as_matching_blocks() if block.size]
    if 2 * sum(block.size for block in blocks) < _RELATED * sum(map(len, words)):
        blocks = [block for block in blocks if block.size >= _SHORTEST_PHRASE]
    return (
        _marked(first, places[0], {block.a + n for block in blocks for n in range(block.size)}),
        _marked(second, places[1], {block.b + n for block in blocks for n in range(block.size)}),
    )


def _marked(html: str, words: list[re.Match[str]], shared: set[int]) -> str:
    spans: list[list[int]] = []
    for number, word in enumerate(words):
        if number in shared:
            continue
        if spans and html[spans[-1][1] : word.start()] in ("", " "):  # neighbours share a mark
            spans[-1][1] = word.end()
        else:
            spans.append(list(word.span()))
    pieces, done = [], 0
    for start, end in spans:
        pieces += [html[done:start], "<mark>", html[start:end], "</mark>"]
        done = end
    return "".join(pieces) + html[done:]
