"""Filters that turn users' text into safe HTML."""

import json
from contextlib import suppress
from typing import Any

import nh3
from django import template
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from workflows.limits import storable

register = template.Library()
_LONGEST_FORMATTED = 50_000
_LONGEST_DATA = 20_000


def _highlight(code: str, language: str, _: str) -> str:
    try:
        return highlight(code, get_lexer_by_name(language), HtmlFormatter(nowrap=True))
    except ClassNotFound:
        return ""


def _image_as_link(renderer: Any, tokens: Any, index: int, *_: Any) -> str:
    """Loading an image would tell its host what the conversation holds, and who reads it."""
    image = tokens[index]
    return f'<a href="{escape(image.attrs["src"])}">[Image: {escape(image.content or "no description")}]</a>'


_parser = MarkdownIt("js-default", {"breaks": True, "highlight": _highlight})  # HTML in the text stays text
_parser.add_render_rule("image", _image_as_link)
_cleaner = nh3.Cleaner(
    tags=nh3.ALLOWED_TAGS - {"img"},
    attributes={"a": {"href", "title"}, "span": {"class"}, "ol": {"start"}},
    set_tag_attribute_values={"pre": {"tabindex": "0"}, "table": {"tabindex": "0"}},  # they scroll
    url_schemes={"http", "https", "mailto"},
)


@register.filter
def markdown(text: str) -> SafeString:
    if len(text) > _LONGEST_FORMATTED:
        return format_html('<p class="plain">{}</p>', text)
    return mark_safe(_cleaner.clean(_parser.render(storable(text))))


@register.filter
def data(value: Any) -> str:
    """Arguments or a result, laid out if they are JSON."""
    if isinstance(value, str) and len(value) < _LONGEST_DATA and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    rest = len(text) - _LONGEST_DATA
    return text if rest <= 0 else f"{text[:_LONGEST_DATA]}\n… {rest:,} more characters are in the download."
