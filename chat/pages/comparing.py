"""Two branches side by side, from where they part, with the words that differ marked."""

from itertools import zip_longest
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.safestring import mark_safe

from chat.messages.markdown import page_budget
from chat.messages.message import preview
from chat.messages.parts import is_attachment
from chat.models import Tip
from chat.pages.base import link, page, render
from chat.pages.cards import Card, cards
from chat.pages.interrupts import add_answers
from chat.pages.queries import CompareQuery
from chat.pages.word_diff import mark_differences
from chat.tree.conversation import Conversation
from threadfold.errors import NotFound
from workflows.models import Workflow

_MOST_COMPARED = 100


class _Pair(NamedTuple):
    """The HTML of the messages at one place in both branches. It is empty for a branch that has ended."""

    a: str
    b: str
    note: str = ""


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
        with page_budget():
            pairs = [_pair(workflow, *both) for both in zip_longest(sides["A"]["cards"], sides["B"]["cards"])]
        context |= {
            "sides": sides,
            "pairs": pairs,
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
        "cards": add_answers(conversation, tip, cards(conversation, entries)),
        "more": max(tip.depth - shared - _MOST_COMPARED, 0),
        "href": link(conversation.workflow, head=tip.header.thread_ts, at=shared + 1),
    }


def _pair(workflow: Workflow, a: Card | None, b: Card | None) -> _Pair:
    first, second = (
        render_to_string("compare/card.html", {"workflow": workflow, "card": card}) if card else ""
        for card in (a, b)
    )
    if not a or not b:
        return _Pair(first, second)
    if _substance(a) == _substance(b):
        return _Pair(first, second, "These two messages are identical.")
    if marked := mark_differences(first, second):
        return _Pair(*map(mark_safe, marked))
    return _Pair(first, second, "These two messages differ, but are too long for their words to be marked.")


def _substance(card: Card) -> list[Any]:
    """What a card says, without the ids and dates that differ between any two messages."""
    messages = [entry.message for entry in (card.entry, *card.folded)]
    return [
        [(each.type, each.content, each.context, each.failed) for each in messages],
        [part for each in messages for part in each.parts if is_attachment(part)],
        [part.get("reasoning") for part in card.entry.message.parts if part["type"] == "reasoning"],
        [(call.name, call.args) for call in card.calls],
    ]


def _tip(conversation: Conversation, head: str | None) -> Tip:
    tip = conversation.tip(head)
    if tip is None:
        raise NotFound("This conversation has no messages yet.")
    return tip
