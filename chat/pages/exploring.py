"""Looking across branches: the tree, comparison and downloads."""

from django.http import HttpRequest, HttpResponse

from chat.messages.message import preview
from chat.models import Tip
from chat.pages.base import link, page, panel, render
from chat.pages.cards import cards
from chat.pages.outline import Outline
from chat.transcripts import exporter
from chat.tree.conversation import Conversation
from workflows.errors import NotFound
from workflows.limits import storable
from workflows.models import Workflow

_MOST_COMPARED = 100


@page("GET")
def tree(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    conversation = Conversation(workflow)
    tip = conversation.tip(request.GET.get("head"))
    outline = tip and Outline(conversation, tip, request.GET.getlist("open"))
    return panel(request, "tree", workflow=workflow, outline=outline, head=tip and tip.header.thread_ts)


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
