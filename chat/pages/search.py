"""Searching inside one conversation."""

import re
from typing import Any

from django.http import HttpRequest, HttpResponse

from chat.pages.base import link, page, panel
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from workflows.db.batches import batches
from workflows.models import Workflow

_MOST_HITS = 100


@page("GET")
def search(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    conversation, wanted = Conversation(workflow), " ".join(request.GET.get("q", "").split())
    hits: list[dict[str, Any]] = []
    for batch in batches(conversation.everything() if wanted else (), 500):
        for entry in conversation.fill_readable(batch):
            if excerpt := _excerpt(entry, wanted):
                href = link(workflow, head=conversation.fork_thread_ts(entry), at=entry.node.depth)
                hits.append({"entry": entry, "excerpt": excerpt, "href": href})
        if len(hits) > _MOST_HITS:
            break
    return panel(
        request, "search", workflow=workflow, q=wanted, hits=hits[:_MOST_HITS], more=len(hits) > _MOST_HITS
    )


def _excerpt(entry: Entry, wanted: str) -> tuple[str, str, str] | None:
    """The words before the first match, the match, and the words after it."""
    calls = (f"{call['name']} {call['args']}" for call in entry.message.tool_calls)
    text = " ".join(
        " ".join([entry.message.content, *calls, (entry.question or {}).get("question", "")]).split()
    )
    match = re.search(re.escape(wanted), text, re.IGNORECASE)
    if match is None:
        return None
    start, end = match.span()
    return (
        "…" * (start > 40) + text[max(start - 40, 0) : start],
        match[0],
        text[end : end + 80] + "…" * (len(text) > end + 80),
    )
