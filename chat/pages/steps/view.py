"""The Steps view: a timeline beside one step's differences and state."""

import uuid
from typing import Any

from django.http import HttpRequest, HttpResponse

from chat.live import sse
from chat.models import Tip
from chat.models.runs import pending_step
from chat.pages.base import link, page, render
from chat.pages.branch_end import branch_end
from chat.pages.graph_input import input_context
from chat.pages.steps import summaries, timeline
from chat.pages.steps.addresses import TimelineQuery, address, address_at, checkpoint_of, values_of
from chat.pages.steps.editing import why_not_editable
from chat.pages.steps.in_chat import channel_with_messages
from chat.tree.conversation import Conversation
from checkpoints.execution.step import PendingStep
from checkpoints.inspector import lineages, steps
from checkpoints.inspector.drawing.step import Links, draw
from checkpoints.inspector.states import LazyState
from checkpoints.internals.names import node_names
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from workflows.models import Workflow


@page("GET")
def show(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    return steps_page(request, workflow)


def steps_page(
    request: HttpRequest, workflow: Workflow, branch: str | None = None, status: int = 200, **extra: Any
) -> HttpResponse:
    """For a graph without messages, it also has the forms that the chat has for any other."""
    cursor = sse.current_cursor(workflow)  # first, so that the stream misses nothing that the page does
    query, reader = TimelineQuery.of(request), Reader(workflow)
    query["head"] = branch or query["head"]
    context: dict[str, Any] = {
        "workflow": workflow,
        "cursor": sse.format_cursor(cursor),
        "chat": link(workflow),
    }
    context |= input_context(workflow) | {
        "key": uuid.uuid4().hex,
        "address": address(workflow.pk, head=branch),
    }
    if head := _head(reader, query):
        query["head"] = query["head"] and head.thread_ts
        selected = (
            checkpoint_of(reader, query) if query["at"] or query["ns"] else _first_shown(reader, query, head)
        )
        top = pending_step(reader, [*lineages.callers(reader, head), head][0])
        under_way = None if head.checkpoint_ns and top.has_moved_on else top
        context |= _timeline(reader, query, head, [*lineages.callers(reader, selected), selected], under_way)
        context |= _details(reader, query, selected) | {"head": top.header.thread_ts}
        if head.checkpoint_ns:
            context["caller"] = (caller := lineages.caller(reader, head)) and address_at(caller)
        else:
            context |= _end_of_branch(top, context["opens_in_steps"])
            context["chat"] = link(workflow, head=query["head"])
    return render(request, "steps/page.html", {**context, "query": query, **extra}, status)


def _end_of_branch(step: PendingStep, has_no_chat: bool) -> dict[str, Any]:
    if not has_no_chat:
        tip = Tip.objects.filter(pk=step.header.pk).first()
        status = step.progress(question_is_open=bool(tip and tip.asking)).status
        return {"status": status, "paused_before": step.paused_before}
    conversation = Conversation(step.reader.workflow)
    tip = conversation.tip(step.header.thread_ts)
    assert tip
    other_channel = channel_with_messages(LazyState(step.reader, step.header))
    return branch_end(conversation, tip, None) | {"other_channel": other_channel, "cards": []}


def _head(reader: Reader, query: dict[str, Any]) -> CheckpointHeader | None:
    if query["head"]:
        return lineages.newest_descendant(reader, reader.get(query["head"], query["within"]))
    if query["within"]:
        return checkpoint_of(reader, {"at": None, "ns": query["within"]})
    return reader.find()


def _first_shown(reader: Reader, query: dict[str, Any], head: CheckpointHeader) -> CheckpointHeader:
    """The last change of the channel that is asked for, or where the run broke, or the newest step."""
    if query["channel"]:
        found = steps.page(reader, head, 1, under=timeline.part_asked(query)).steps
        return found[0].header if found else head
    failures = lineages.failure(reader, head)
    return failures[-1].header if failures else head


def _timeline(
    reader: Reader,
    query: dict[str, Any],
    head: CheckpointHeader,
    nested: list[CheckpointHeader],
    under_way: PendingStep | None,
) -> dict[str, Any]:
    """`nested` is the selected checkpoint, after its callers. The timeline reaches and opens them."""
    query["open"] = sorted({*(query["open"] or ()), *(each.checkpoint_ns for each in nested)} - {""})
    start = reader.get(query["start"], query["within"]) if query["start"] else head
    found = timeline.page_from(reader, start, query)
    anchor = next((each for each in nested if each.lineage == head.lineage), None)
    if anchor and not query["channel"] and all(step.header != anchor for step in found.steps):
        query["start"] = anchor.thread_ts
        found = timeline.page_from(reader, anchor, query)
    branch = {name: query[name] for name in ("within", "head", "channel", "key")}
    channels = [*LazyState(reader, head).channels, *(name for step in found.steps for name in step.changes)]
    return {
        "lane": timeline.Timeline(reader, query, nested[-1], under_way).lane(found, head),
        "channels": sorted({*channels, query["channel"]} - {""}),
        "newest": query["start"] and address(reader.workflow.pk, **branch),
        "inside": node_names(query["within"]),
        "most_searched": steps.MOST_SEARCHED,
    }


def _details(reader: Reader, query: dict[str, Any], header: CheckpointHeader) -> dict[str, Any]:
    here = {**query, "skip": None}
    head = query["head"] if header.checkpoint_ns == query["within"] else header.thread_ts
    links = Links(
        values_of(header),
        differences=lambda skip: address_at(header, **{**query, "skip": skip}),
        history=lambda channel: address_at(header, within=header.checkpoint_ns, head=head, channel=channel),
    )
    drawing = draw(reader, header, links, query["skip"] or 0)
    step = drawing.step
    return {
        "drawing": drawing,
        "step": step,
        "title": summaries.title(step),
        "duration": summaries.duration(step.duration),
        "agent": header.checkpoint_ns and lineages.subgraph_name(header),
        "pinned": address_at(header, **query),
        "before": step.parent and address_at(step.parent, **here),
        "message": _message_link(reader.workflow, query, header),
        "version": f"{header.pk}-{sum(len(task.writes) for task in step.next_tasks)}-{query['skip']}",
        "edit": address_at(header, "edit_state"),
        "not_editable": header.checkpoint_ns and why_not_editable(reader, header),
    }


def _message_link(workflow: Workflow, query: dict[str, Any], header: CheckpointHeader) -> str | None:
    """The first message that a step added to the conversation."""
    tip = Tip.objects.filter(pk=header.pk, added__gt=0).first()
    branch = {"head": query["head"]} if query["head"] else {"head": header.thread_ts, "follow": 1}
    return link(workflow, **branch, at=tip.depth - tip.added + 1) if tip else None
