"""Markdown as safe HTML, at a cost in proportion to the text.

A short text can keep a parser busy for seconds, or expand to many megabytes. One that would is not
formatted at all. The texts of one page also share a budget, since a page can show thousands.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

import nh3
from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml
from markdown_it.parser_inline import ParserInline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_all_lexers, get_lexer_by_name

_LONGEST_TEXT = 50_000
# A step is an attempt to match at one position, or a piece of markup. Prose takes far fewer than this.
_FREE_STEPS = 2_000
_STEPS_PER_CHARACTER = 2
_MOST_STEPS = 40_000
_STEPS_PER_PAGE = 120_000
_STEPS_TO_BEGIN = 20  # what even an empty text costs its page
# Highlighting makes code some 20 times as long, and some of its patterns are slow on a long line.
_MOST_HIGHLIGHTED = 12_000  # characters in one text
_HIGHLIGHTED_PER_PAGE = 100_000
_LEAST_PER_BLOCK = 200  # what even a short block counts as
_LONGEST_HIGHLIGHTED_LINE = 400


class _OverBudget(Exception):
    pass


@dataclass
class _Page:
    """What is left for the rest of a page's texts."""

    steps: int = _STEPS_PER_PAGE
    highlighted: int = _HIGHLIGHTED_PER_PAGE


_page: ContextVar[_Page | None] = ContextVar("markdown_page", default=None)


@contextmanager
def page_budget() -> Iterator[None]:
    """The texts that are formatted inside it count as one page."""
    token = _page.set(_Page())
    try:
        yield
    finally:
        _page.reset(token)


class _Budget:
    def __init__(self, text: str, page: _Page) -> None:
        self._page = page
        self._steps = min(_FREE_STEPS + _STEPS_PER_CHARACTER * len(text), _MOST_STEPS)

    def spend(self, steps: int = 1) -> None:
        self._steps -= steps
        self._page.steps -= steps
        if self._steps < 0 or self._page.steps < 0:
            raise _OverBudget


class _BudgetedInline(ParserInline):
    def skipToken(self, state: StateInline) -> None:
        """The search for the `]` of each `[` comes through here."""
        state.env["budget"].spend()
        super().skipToken(state)


def to_html(text: str) -> str | None:
    """`None` if the text is too long or too costly to format."""
    if len(text) > _LONGEST_TEXT:
        return None
    page = _page.get() or _Page()
    env = {"budget": _Budget(text, page)}
    try:
        env["budget"].spend(_STEPS_TO_BEGIN)
        tokens = _parser.parse(text, env)
    except _OverBudget:
        return None
    # A link that is defined once is written out at each use.
    inline = (child for token in tokens for child in token.children or ())
    if sum(len(str(value)) for child in inline for value in child.attrs.values()) > 4 * len(text) + 2_000:
        return None
    _limit_highlighting(tokens, page)
    return _cleaner.clean(_parser.renderer.render(tokens, _parser.options, env))


def _count_inline(state: StateInline, silent: bool) -> bool:
    state.env["budget"].spend()
    return False


def _count_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A table fills each short row with empty cells, so the markup made since the last call counts too."""
    made = len(state.tokens) - state.env.get("counted", 0)
    state.env["counted"] = len(state.tokens)
    state.env["budget"].spend(1 + made // 3)  # a cell is three tokens
    return False


@cache
def _languages() -> set[str]:
    """Asked for any other name, Pygments searches every installed package for a plug-in."""
    return {alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases}


def _limit_highlighting(tokens: list[Token], page: _Page) -> None:
    """Take the language off each block of code that is to stay plain."""
    left = min(_MOST_HIGHLIGHTED, page.highlighted)
    for fence in (token for token in tokens if token.type == "fence" and token.info):
        cost = max(len(fence.content), _LEAST_PER_BLOCK)
        if cost > left or max(map(len, fence.content.split("\n"))) > _LONGEST_HIGHLIGHTED_LINE:
            fence.info = ""
        else:
            left -= cost
            page.highlighted -= cost


def _highlight(code: str, language: str, _: str) -> str:
    if language.lower() not in _languages():
        return ""
    return highlight(code, get_lexer_by_name(language), HtmlFormatter(nowrap=True))


def _image_as_link(renderer: Any, tokens: Any, index: int, *_: Any) -> str:
    """Loading an image would tell its host what the conversation holds, and who reads it."""
    image = tokens[index]
    label = escapeHtml(image.content or "no description")
    return f'<a href="{escapeHtml(image.attrs["src"])}">[Image: {label}]</a>'


def _new_parser() -> MarkdownIt:
    parser = MarkdownIt("js-default", {"breaks": True, "highlight": _highlight})  # HTML stays text
    parser.inline = _BudgetedInline()
    parser.inline.ruler.before("text", "budget", _count_inline)
    # Rules with these `alt`s also run for each line of a paragraph, a definition, a quote, a list or a table.
    interrupted = ["paragraph", "reference", "blockquote", "list"]
    parser.block.ruler.before("table", "budget", _count_block, {"alt": interrupted})
    parser.add_render_rule("image", _image_as_link)
    return parser


_parser = _new_parser()
_cleaner = nh3.Cleaner(
    tags=nh3.ALLOWED_TAGS - {"img"},
    attributes={"a": {"href", "title"}, "span": {"class"}, "ol": {"start"}},
    set_tag_attribute_values={"pre": {"tabindex": "0"}, "table": {"tabindex": "0"}},  # they scroll
    url_schemes={"http", "https", "mailto"},
)
