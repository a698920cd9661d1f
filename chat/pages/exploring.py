"""The tree of a conversation's branches, its downloads, and a reply that is still being written."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from chat.pages.base import page, panel
from chat.pages.outline import Outline
from chat.pages.queries import BranchQuery, TreeQuery
from chat.templatetags import threadfold as filters
from chat.transcripts import exporter
from chat.transcripts.markdown import markdown
from chat.tree.conversation import Conversation
from workflows.limits import storable
from workflows.models import Workflow


@page("GET")
def tree(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    query, conversation = TreeQuery.of(request), Conversation(workflow)
    tip = conversation.tip(query["head"])
    outline = tip and Outline(conversation, tip, query["at"], query["open"])
    return panel(request, "tree", workflow=workflow, outline=outline, head=tip and tip.header.thread_ts)


@page("POST", open_to_readers=True)
def format_reply(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    """The words that have streamed so far, formatted as the finished reply will be. It stores nothing."""
    return HttpResponse(storable(filters.markdown(request.POST.get("text", ""))))


@page("GET", download=True)
def download(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    conversation = Conversation(workflow)
    tip = conversation.tip(BranchQuery.of(request)["head"])
    text = markdown(str(workflow), conversation.page(tip, tip.depth) if tip else [])
    headers = exporter.download_headers(workflow, "md")
    return HttpResponse(storable(text), "text/markdown; charset=utf-8", headers=headers)


@page("GET", download=True)
def export(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    """A page leads to the API's file, so that someone whose login has ended is asked to log in."""
    return redirect("export", workflow.pk)
