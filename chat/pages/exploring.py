"""Looking across branches: the tree, search, comparison and downloads."""

import re
from typing import Any

from django.http import HttpRequest, HttpResponse

from chat.messages.message import preview
from chat.models import Tip
from chat.pages.base import link, page, render
from chat.pages.cards import cards
from chat.pages.outline import Outline
from chat.transcripts import exporter
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from workflows.db.batches import batches
from workflows.errors import NotFound
from workflows.limits import storable
from workflows.models import Workflow

_MOST_HITS = 100
_MOST_COMPARED = 100


@page("GET")
def tree(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    conversation = Conversation(workflow)
    tip = conversation.tip(request.GET.get("head"))
    outline = tip and Outline(conversation, tip, request.GET.getlist("open"))
    return _panel(request, "tree", workflow=workflow, outline=outline, head=tip and tip.header.thread_ts)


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
    return _panel(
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


def _panel(request: HttpRequest, name: str, **context: Any) -> HttpResponse:
    """A part of the conversation's page, which is also a page of its own."""
    part = f"{name}/panel.html"
    return render(
        request, part if request.headers.get("HX-Request") else "panel.html", {**context, "panel": part}
    )


@page("GET")
def compare(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    conversation = Conversation(workflow)
    leaves = conversation.fill_readable(
        list({entry.node.strand_id: entry for entry in conversation.everything()}.values())
    )
    choices = {
        conversation.fork_thread_ts(leaf): f"{n}. {preview(leaf.preview, 60)}"
        for n, leaf in enumerate(leaves, 1)
    }
    one = _tip(conversation, request.GET.get("a"))
    others = (head for head in reversed(choices) if head != one.header.thread_ts)
    tips = [one, _tip(conversation, request.GET.get("b") or next(others, None))]
    paths = [conversation.strands.reach(tip) for tip in tips]
    shared = max((min(high, paths[1].get(strand, 0)) for strand, high in paths[0].items()), default=0)
    sides = [
        {
            "name": name,
            "head": tip.header.thread_ts,
            "cards": cards(
                conversation, conversation.fill(conversation.select(tip, shared + 1, shared + _MOST_COMPARED))
            ),
            "more": max(tip.depth - shared - _MOST_COMPARED, 0),
            "href": link(workflow, head=tip.header.thread_ts, at=shared + 1),
        }
        for name, tip in zip("ab", tips, strict=True)
    ]
    last_shared = conversation.fill(conversation.select(one, shared, shared))
    context = {
        "workflow": workflow,
        "choices": choices,
        "sides": sides,
        "shared": shared,
        "last_shared": last_shared,
    }
    return render(request, "compare/page.html", context)


@page("GET")
def download(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    conversation = Conversation(workflow)
    tip = conversation.tip(request.GET.get("head"))
    text = exporter.markdown(str(workflow), conversation.page(tip, tip.depth) if tip else [])
    headers = {"Content-Disposition": f'attachment; filename="workflow-{workflow.pk}.md"'}
    return HttpResponse(storable(text), "text/markdown; charset=utf-8", headers=headers)


def _tip(conversation: Conversation, head: str | None) -> Tip:
    tip = conversation.tip(head)
    if tip is None:
        raise NotFound("This conversation has no messages yet.")
    return tip
