"""Filters that turn users' text into safe HTML."""

import json
from contextlib import suppress
from typing import Any

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe

from chat.messages.markdown import to_html
from workflows.conf import options
from workflows.limits import storable

register = template.Library()
_LONGEST_DATA = 20_000


@register.filter
def drawn(value: Any) -> str:
    """As much of a text as a page shows."""
    return _cut(str(value), options.MAX_TEXT_LENGTH)


@register.filter
def markdown(text: str) -> SafeString:
    text = drawn(text)
    html = to_html(storable(text))
    return format_html('<p class="plain">{}</p>', text) if html is None else mark_safe(html)


@register.filter
def data(value: Any) -> str:
    """Arguments or a result, laid out if they are JSON."""
    if isinstance(value, str) and len(value) < _LONGEST_DATA and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return _cut(text, _LONGEST_DATA)


def _cut(text: str, longest: int) -> str:
    rest = len(text) - longest
    return text if rest <= 0 else f"{text[:longest]}\n… {rest:,} more characters are in the download."
