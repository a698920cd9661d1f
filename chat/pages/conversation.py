"""The page of one branch."""

import uuid
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from chat.engine import lifecycle
from chat.live import sse
from chat.models import Run, Tip
from chat.pages.base import link, page, render
from chat.pages.branch_end import branch_end
from chat.pages.choosing import choose
from chat.pages.graph_input import input_context
from chat.pages.queries import ConversationQuery
from chat.pages.search import search_context
from chat.pages.steps.in_chat import beside_messages, subagents
from chat.pages.turn_forms import MOST_FILE_BYTES, MOST_FILES
from chat.pages.window import window
from chat.tree.conversation import Conversation
from checkpoints.encoding.json import plain
from threadfold.errors import NotFound
from workflows.conf import options, own_agents
from workflows.models import Workflow


@page("GET")
def show(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    query, graph_input = ConversationQuery.of(request), input_context(workflow)
    if graph_input["opens_in_steps"]:
        head = _run(workflow, query["run"]).head_ts if query["run"] else query["head"]
        return redirect(link(workflow, "steps", head=head))
    return branch_page(request, workflow, query["head"], follow=query["follow"], **graph_input)


def branch_page(
    request: HttpRequest,
    workflow: Workflow,
    head: str | None,
    status: int = 200,
    *,
    follow: bool = False,
    **extra: Any,
) -> HttpResponse:
    query = ConversationQuery.of(request)
    cursor = sse.current_cursor(workflow)  # first, so that the stream misses nothing that the page does
    run = _run(workflow, query["run"]) if query["run"] else None
    conversation = Conversation(workflow)
    tip = choose(conversation, request.user, run.head_ts if run else head, follow=follow)
    context = {
        "workflow": workflow,
        "head": tip.header.thread_ts if tip else "",
        "cursor": sse.format_cursor(cursor),
        "offline": options.MODEL == "offline" and workflow.agent not in own_agents(),
        "address": link(workflow),
        "refresh": link(workflow),
        "key": uuid.uuid4().hex,  # a form that is sent twice starts one run
        "most_files": MOST_FILES,
        "most_file_bytes": MOST_FILE_BYTES,
        **extra,
    }
    if tip:
        context |= window(conversation, tip, before=query["before"], after=query["after"], at=query["at"])
        context["subagents"] = subagents(conversation.reader, tip, context["cards"])
    if request.headers.get("HX-Request"):
        return render(request, "conversation/cards.html", {**context, "part": True})
    if tip:
        at_end = follow or not (head or run)
        context |= _state(conversation, tip, run, at_end) | beside_messages(conversation.reader, tip)
    context |= search_context(request, conversation)
    return render(request, "conversation/page.html", context, status)


def _run(workflow: Workflow, run_id: str) -> Run:
    try:
        return lifecycle.get(workflow, uuid.UUID(run_id))
    except ValueError:
        raise NotFound("No such run.") from None


def _state(conversation: Conversation, tip: Tip, asked: Run | None, at_end: bool) -> dict[str, Any]:
    """What stands below and beside the messages.

    A page that asked to be `at_end` of its branch keeps following it, even if it grew during this request.
    """
    workflow, head = conversation.workflow, tip.header.thread_ts
    end = branch_end(conversation, tip, asked)
    run = end["run"]
    running = bool(run and run.active)
    goes_on = not running and conversation.goes_on(tip)
    address = link(workflow, run=run.pk) if run and running else link(workflow, head=head)
    follow = link(workflow, head=head, follow=1)
    plan = conversation.reader.value(tip.header, "plan")
    return {
        **end,
        "address": address,
        "refresh": address if running or (goes_on and not at_end) else follow,
        "continuation": goes_on and follow,
        "is_unfinished": bool(running or end["interrupts"] or end["paused_before"]),
        "total_tokens": conversation.total_tokens(tip),
        "plan": _steps(plain(plan)) if plan else [],
    }


def _steps(plan: Any) -> list[dict[str, Any]]:
    steps = plan.get("steps") if isinstance(plan, dict) else plan  # GitLab keeps them under `steps`
    return (
        [each if isinstance(each, dict) else {"description": each} for each in steps]
        if isinstance(steps, list)
        else []
    )
