"""Filters for a question's options, and for a reply that is still being written."""

from typing import Any

from django import template
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt

from chat.models import Run

register = template.Library()
_inline = MarkdownIt("zero").enable(["backticks", "emphasis", "escape"])  # all else is escaped as text


@register.filter
def button_markdown(text: str) -> SafeString:
    """The Markdown that fits inside a button: code and emphasis, but no link or block."""
    return mark_safe(_inline.renderInline(text))


@register.filter
def unfinished_text(run: Run, cards: list[Any]) -> str:
    """The run's draft, unless its message has arrived: the draft is cleared a moment later."""
    return "" if any(card.entry.id == run.draft_id for card in cards or ()) else run.draft


@register.filter
def waits_for_a_tool(card: Any) -> bool:
    """Whether a call of this card has no result yet. No message can come between the two."""
    return bool(card) and any(not call.result for call in card.calls)
