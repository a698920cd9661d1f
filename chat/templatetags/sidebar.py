"""What the side bar lists."""

from typing import Any

from django import template
from django.db.models import Q

from chat.engine import graphs
from workflows import access
from workflows.models import Workflow

register = template.Library()
register.simple_tag(graphs.names, name="agents")
_MOST_RECENT = 20


@register.simple_tag
def recent_conversations(user: Any, shown: Workflow | None) -> list[Workflow]:
    """The user's own, without the chats that were opened and left empty. It reads only workflows' rows."""
    worth_listing = ~Q(title="", newest_ts="") | Q(pk=shown.pk if shown else None)
    workflows = access.owned_by(user.pk).filter(worth_listing).order_by("-updated_at", "-pk")
    return list(workflows.only("title", "thread_id", "newest_ts", "status")[:_MOST_RECENT])
