"""The part of a branch that one page shows."""

from typing import Any

from chat.models import Tip
from chat.models.runs import pending_step
from chat.pages.base import link
from chat.pages.cards import cards, continues_a_card
from chat.pages.interrupts import add_answers
from chat.tree.conversation import Conversation
from chat.tree.waiting import pending_results

_PAGE = 60
_CONTEXT = 10  # messages shown above the one that a link points at


def window(
    conversation: Conversation, tip: Tip, *, before: int | None, after: int | None, at: int | None
) -> dict[str, Any]:
    """The newest cards, or those `before`, `after` or `at` a depth, with links to the rest."""
    last = tip.depth
    if before:
        last = before - 1
    elif after:
        last = after + _PAGE
    elif at:
        last = max(at - _CONTEXT, 0) + _PAGE
    last = min(last, tip.depth)
    first = after + 1 if after else last - _PAGE + 1
    entries = conversation.fill(conversation.select(tip, first, last))
    # Cut between cards, so that a tool's result stays with its call.
    starts = [n for n, entry in enumerate(entries) if not continues_a_card(entry)]
    if len(starts) > 1:
        begin = starts[0] if first > 1 and not after else 0
        end = starts[-1] if last < tip.depth and not before else None
        entries = entries[begin:end]
    low, high = (entries[0].node.depth, entries[-1].node.depth) if entries else (0, tip.depth)
    if high == tip.depth:
        entries += pending_results(conversation, tip, pending_step(conversation.reader, tip.header))
    workflow, head = conversation.workflow, tip.header.thread_ts
    return {
        "cards": add_answers(conversation, tip, cards(conversation, entries)),
        "depth": tip.depth,
        "older": low > 1 and link(workflow, head=head, before=low),
        "newer": high < tip.depth and link(workflow, head=head, after=high),
    }
