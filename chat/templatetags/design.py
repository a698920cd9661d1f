"""What any page may use: icons, times, and a few facts about a conversation and the server."""

import re
from datetime import datetime

from django import template
from django.template.defaultfilters import date
from django.templatetags.static import static
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from chat.live import mail
from threadfold.errors import BrokenChain, NotFound
from workflows import sharing
from workflows.models import Workflow

register = template.Library()
register.simple_tag(mail.is_configured, name="can_send_mail")
_TIME_FORMATS = {"day": "j M Y", "minute": "j M Y, H:i T", "second": "j M Y, H:i:s T"}


@register.simple_tag
def icon(name: str, label: str = "") -> SafeString:
    """An icon of the sprite. Give it a `label` if it stands alone in an `.icon-button`."""
    sprite = static("threadfold/vendor/lucide/icons.svg")
    drawing = format_html('<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', sprite, name)
    if not label:
        return drawing
    return format_html('{0}<span class="icon-name" title="{1}">{1}</span>', drawing, label)


@register.filter
def local_time(moment: datetime, precision: str = "minute") -> SafeString:
    """A time in the server's zone, which a script rewrites in the reader's."""
    try:
        text = date(timezone.localtime(moment), _TIME_FORMATS[precision])
    except OverflowError:  # an imported message can be dated in the year 1 or 9999
        text = date(moment, _TIME_FORMATS[precision])
    return format_html('<time datetime="{}" data-to="{}">{}</time>', moment.isoformat(), precision, text)


@register.filter
def is_shared(workflow: Workflow) -> bool:
    """Whether anyone but its owner may read it."""
    return sharing.covering(workflow).exists()


@register.filter
def plain_words(error: object) -> str:
    """An error as a page tells it. The store words its own for programmers, and names checkpoints in them."""
    if isinstance(error, BrokenChain):
        return "Part of this conversation is damaged, and cannot be read."
    is_missing = isinstance(error, NotFound) or "no such message" in str(error)
    if is_missing and re.search("checkpoint|workflow", str(error), re.IGNORECASE):
        return "That part of the conversation does not exist. It may have been deleted."
    return re.sub(r"^Checkpoint \S+", "This part of the conversation", str(error))


@register.filter
def title_of(workflow: Workflow) -> str:
    return str(workflow) if workflow.title or workflow.newest_ts else "New chat"
