"""The page of one branch."""

import uuid
from contextlib import suppress
from typing import Any

from django.http import HttpRequest, HttpResponse

from chat.live import sse
from chat.models import Bookmark, Run, Tip
from chat.pages.base import link, number, page, render
from chat.pages.cards import cards, continues_a_card
from chat.runs import lifecycle
from chat.tree.conversation import Conversation
from chat.tree.strands import place_of
from checkpoints.encoding.json import plain
from workflows.conf import options, own_agents
from workflows.db.connections import writing
from workflows.errors import NotFound
from workflows.models import Workflow

_PAGE = 60
_CONTEXT = 10  # messages shown above the one that a link points at


@page("GET")
def show(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    return branch_page(request, workflow, request.GET.get("head"))


def branch_page(
    request: HttpRequest, workflow: Workflow, head: str | None, status: int = 200, **extra: Any
) -> HttpResponse:
    cursor = sse.current_cursor(workflow)  # first, so that the stream misses nothing that the page does
    run = _asked_run(request, workflow)
    conversation = Conversation(workflow)
    tip = _chosen(conversation, run.head_ts if run else head, follow="follow" in request.GET)
    context = {
        "workflow": workflow,
        "head": tip.header.thread_ts if tip else "",
        "cursor": sse.format_cursor(cursor),
        "offline": options.MODEL == "offline" and workflow.agent not in own_agents(),
        "address": link(workflow),
        "refresh": link(workflow),
        **(_window(request, conversation, tip) if tip else {}),
        **extra,
    }
    if request.headers.get("HX-Request"):
        return render(request, "conversation/cards.html", {**context, "part": True})
    if tip:
        context.update(_state(conversation, tip, run))
    return render(request, "conversation/page.html", context, status)


def _asked_run(request: HttpRequest, workflow: Workflow) -> Run | None:
    try:
        return lifecycle.get(workflow, uuid.UUID(request.GET["run"])) if "run" in request.GET else None
    except ValueError:
        raise NotFound("No such run.") from None


def _chosen(conversation: Conversation, head: str | None, *, follow: bool) -> Tip | None:
    """The branch asked for, else the one last chosen, else the newest."""
    workflow = conversation.workflow
    bookmarks = Bookmark.objects.filter(workflow=workflow, newest_ts=workflow.newest_ts)
    marked = bookmarks.values_list("head_ts", flat=True).first()
    if not head:
        with suppress(NotFound):  # the checkpoint has been removed since
            return conversation.tip(marked)
    tip = conversation.tip(head)
    if tip and follow and (end := conversation.strands.newest_end(place_of(tip))):
        tip = conversation.tip(end.header.thread_ts)
    if tip and tip.header.thread_ts != (marked or workflow.newest_ts):
        with writing():
            choice = {"head_ts": tip.header.thread_ts, "newest_ts": workflow.newest_ts}
            Bookmark.objects.update_or_create(workflow=Workflow.objects.locked(workflow.pk), defaults=choice)
    return tip


def _window(request: HttpRequest, conversation: Conversation, tip: Tip) -> dict[str, Any]:
    """One page of the branch, cut between cards: the newest, or that `before`, `after` or `at` a depth."""
    before, after, at = (number(request, name) for name in ("before", "after", "at"))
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
    starts = [n for n, entry in enumerate(entries) if not continues_a_card(entry)]
    if len(starts) > 1:
        begin = starts[0] if first > 1 and not after else 0
        end = starts[-1] if last < tip.depth and not before else None
        entries = entries[begin:end]
    low, high = (entries[0].node.depth, entries[-1].node.depth) if entries else (0, tip.depth)
    workflow, head = conversation.workflow, tip.header.thread_ts
    return {
        "cards": cards(conversation, entries),
        "older": low > 1 and link(workflow, head=head, before=low),
        "newer": high < tip.depth and link(workflow, head=head, after=high),
    }


def _state(conversation: Conversation, tip: Tip, asked: Run | None) -> dict[str, Any]:
    """What stands below and beside the messages."""
    workflow, head = conversation.workflow, tip.header.thread_ts
    run = asked or workflow.runs.filter(head_ts=head).order_by("-created_at").first()
    goes_on = conversation.goes_on(tip)
    address = link(workflow, run=run.pk) if run and run.active else link(workflow, head=head)
    follow = link(workflow, head=head, follow=1)
    plan = conversation.reader.value(tip.header, "plan")
    return {
        "run": run if run and (run.active or not goes_on) else None,
        "address": address,
        "refresh": address if goes_on or (run and run.active) else follow,
        "continuation": goes_on and follow,
        "interrupts": conversation.interrupts(tip.header),
        "plan": _steps(plain(plan)) if plan else [],
    }


def _steps(plan: Any) -> list[dict[str, Any]]:
    steps = plan.get("steps") if isinstance(plan, dict) else plan  # GitLab keeps them under `steps`
    return (
        [each if isinstance(each, dict) else {"description": each} for each in steps]
        if isinstance(steps, list)
        else []
    )
