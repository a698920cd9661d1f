"""Two branches side by side, from where they part."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from chat.messages.message import preview
from chat.models import Tip
from chat.pages.base import link, page, render
from chat.pages.cards import cards
from chat.pages.queries import CompareQuery
from chat.tree.conversation import Conversation
from threadfold.errors import NotFound
from workflows.models import Workflow

_MOST_COMPARED = 100


@page("GET")
def compare(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    query, conversation = CompareQuery.of(request), Conversation(workflow)
    choices = _branches(conversation)
    a = _tip(conversation, query["a"])
    others = (head for head in reversed(choices) if head != a.header.thread_ts)
    b = _tip(conversation, query["b"] or next(others, None))
    context: dict[str, Any] = {
        "workflow": workflow,
        "choices": choices,
        "heads": {"a": a.header.thread_ts, "b": b.header.thread_ts},
        "back": link(workflow, head=a.header.thread_ts),
    }
    path_a, path_b = conversation.strands.reach(a), conversation.strands.reach(b)
    if path_a != path_b:
        shared = max((min(depth, path_b.get(strand, 0)) for strand, depth in path_a.items()), default=0)
        sides = {"A": _side(conversation, a, shared), "B": _side(conversation, b, shared)}
        context |= {
            "sides": sides,
            "back": sides["A"]["href"],
            "shared": shared,
            "last_shared": conversation.fill(conversation.select(a, shared, shared)),
        }
    return render(request, "compare/page.html", context)


def _branches(conversation: Conversation) -> dict[str, str]:
    """Each branch's head, and a label made from its last message."""
    last_of_strand = {entry.node.strand_id: entry for entry in conversation.everything()}
    leaves = conversation.fill_readable(list(last_of_strand.values()))
    return {
        conversation.fork_thread_ts(leaf): f"{n}. {preview(leaf.plain_preview, 60)}"
        for n, leaf in enumerate(leaves, 1)
    }


def _side(conversation: Conversation, tip: Tip, shared: int) -> dict[str, Any]:
    entries = conversation.fill(conversation.select(tip, shared + 1, shared + _MOST_COMPARED))
    return {
        "head": tip.header.thread_ts,
        "cards": cards(conversation, entries),
        "more": max(tip.depth - shared - _MOST_COMPARED, 0),
        "href": link(conversation.workflow, head=tip.header.thread_ts, at=shared + 1),
    }


def _tip(conversation: Conversation, head: str | None) -> Tip:
    tip = conversation.tip(head)
    if tip is None:
        raise NotFound("This conversation has no messages yet.")
    return tip
