"""Markdown as safe HTML, at a cost in proportion to the text.

A short text can keep a parser busy for seconds, or expand to many megabytes. One that would is not
formatted at all. The texts of one page also share a budget, since a page can show thousands.
Formulas in LaTeX become MathML, which browsers draw themselves.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
from math_core import LatexError, LatexToMathML
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_all_lexers, get_lexer_by_name

LONGEST_FORMATTED = 50_000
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

_LONGEST_FORMULA = 3_000
_DISPLAYED = r"\$\$(?P<dollars>.+?)\$\$|\\\[(?P<brackets>.+?)\\\]"
_FORMULA_BLOCK = re.compile(_DISPLAYED, re.DOTALL)
# As in Pandoc, a formula has no space just inside its dollars and no digit after them, unlike "$5 and $6".
_FORMULA = re.compile(
    rf"{_DISPLAYED}|\\\((?P<parentheses>.+?)\\\)|(?<![0-9A-Za-z])\$(?P<dollar>(?!\s)[^$`\n]+(?<![\s\\]))\$(?![0-9A-Za-z])",
    re.DOTALL,
)
_OPENING = ("$", r"\(", r"\[")
_DEFINITION = re.compile(r"\\(\w*command|\w?def|let|Declare\w+)\b")  # it could expand to any size
_STYLE = re.compile(r'(<m\w+[^<>]*) style="')
_MATHML_TAGS = {
    *("math", "menclose", "mfrac", "mi", "mmultiscripts", "mn", "mo", "mover", "mpadded", "mphantom"),
    *("mprescripts", "mroot", "mrow", "mspace", "msqrt", "mstyle", "msub", "msubsup", "msup", "mtable"),
    *("mtd", "mtext", "mtr", "munder", "munderover"),
}
_MATHML_ATTRIBUTES = {
    *("accent", "accentunder", "data-style", "display", "displaystyle", "form", "largeop", "linethickness"),
    *("lspace", "mathvariant", "maxsize", "minsize", "movablelimits", "notation", "rspace", "scriptlevel"),
    *("stretchy", "symmetric", "width"),
}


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
    if len(text) > LONGEST_FORMATTED:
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


def _inline_formula(state: StateInline, silent: bool) -> bool:
    if not state.src.startswith(_OPENING, state.pos):
        return False
    found = _FORMULA.match(state.src, state.pos, min(state.posMax, state.pos + _LONGEST_FORMULA))
    state.env["budget"].spend(10 + (len(found[0]) // 4 if found else 0))
    # In the middle of a line, \[1\] is more often Markdown's way to write brackets.
    if not found or (found.lastgroup == "brackets" and not re.search(r"[\\^_=]", found["brackets"])):
        return False
    if not silent:
        state.push("formula", "math", 0).meta["match"] = found
    state.pos = found.end()
    return True


def _block_formula(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A formula on lines of its own, of which one could otherwise be read as a list or a heading."""
    begin = state.bMarks[start] + state.tShift[start]
    if not state.src.startswith(("$$", r"\["), begin):
        return False
    state.env["budget"].spend(10)
    found = _FORMULA_BLOCK.match(state.src, begin, min(state.eMarks[end - 1], begin + _LONGEST_FORMULA))
    last = start + found[0].count("\n") if found else start
    if not found or state.src[found.end() : state.eMarks[last]].strip():
        return False
    if not silent:
        state.env["budget"].spend(len(found[0]) // 4)
        lines = state.getLines(start, last + 1, state.blkIndent, False)  # without the marks of a quotation
        state.push("formula", "math", 0).meta["match"] = _FORMULA_BLOCK.search(lines) or found
        state.line = last + 1
    return True


def _formula_as_mathml(renderer: Any, tokens: Any, index: int, *_: Any) -> str:
    """A formula that cannot be converted shows as it was written."""
    found = tokens[index].meta["match"]
    if not _DEFINITION.search(found[0]):
        with suppress(LatexError):
            displayed = found.lastgroup in ("dollars", "brackets")
            mathml = _latex.convert_with_local_state(found[found.lastgroup], displaystyle=displayed)
            # The content security policy forbids the attribute, so the stylesheet applies the usual styles.
            return _STYLE.sub(r'\1 data-style="', mathml)
    return f"<p>{escapeHtml(found[0])}</p>" if tokens[index].block else escapeHtml(found[0])


def _new_parser() -> MarkdownIt:
    parser = MarkdownIt("js-default", {"breaks": True, "highlight": _highlight})  # HTML stays text
    parser.inline = _BudgetedInline()
    parser.inline.ruler.before("text", "budget", _count_inline)
    # Rules with these `alt`s also run for each line of a paragraph, a definition, a quote, a list or a table.
    interrupted = ["paragraph", "reference", "blockquote", "list"]
    parser.block.ruler.before("table", "budget", _count_block, {"alt": interrupted})
    parser.inline.ruler.before("escape", "formula", _inline_formula)
    parser.block.ruler.before("fence", "formula", _block_formula, {"alt": interrupted})
    parser.add_render_rule("formula", _formula_as_mathml)
    parser.add_render_rule("image", _image_as_link)
    return parser


_parser = _new_parser()
_latex = LatexToMathML(fancy_error=False, allow_unreliable_rendering=True)
_cleaner = nh3.Cleaner(
    tags=nh3.ALLOWED_TAGS - {"img"} | _MATHML_TAGS,
    attributes={"a": {"href", "title"}, "span": {"class"}, "ol": {"start"}}
    | dict.fromkeys(_MATHML_TAGS, _MATHML_ATTRIBUTES),
    set_tag_attribute_values={"pre": {"tabindex": "0"}, "table": {"tabindex": "0"}},  # they scroll
    url_schemes={"http", "https", "mailto"},
)
