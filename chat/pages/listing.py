"""The list of workflows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from chat.models import Strand
from chat.pages.base import link, page, render
from chat.pages.list_filters import ListFilters
from chat.pages.search import best_hit
from chat.search.hits import Hit
from chat.search.matching import Matcher, Piece
from threadfold.errors import Invalid, NotFound
from workflows import access
from workflows.conf import agent_names, options
from workflows.consistency import consistent_read
from workflows.db.connections import write_transaction
from workflows.models import Workflow
from workflows.search import metadata
from workflows.search.finding import Found

_PER_PAGE = 50
# A passage costs a read of its conversation. The page asks for the others as they come into view.
_PASSAGES_AT_ONCE = 3
_VALUES_SHOWN = 4


class _NewChat(forms.Form):
    agent = forms.ChoiceField(
        required=False,
        choices=lambda: [(name, name) for name in agent_names()],
        widget=forms.Select({"aria-label": "Agent"}),
    )


@dataclass
class _Row:
    workflow: Workflow
    href: str
    title: list[Piece]
    thread_id: list[Piece]
    values: list[tuple[str, Any]]
    branches: int
    hit: Hit | None = None
    passage_href: str = ""


@page("GET")
def show(request: HttpRequest) -> HttpResponse:
    filters, user_id = ListFilters(request.GET), request.user.pk
    found = filters.find(user_id) if filters.is_valid() else Found(Workflow.objects.none())
    workflows = found.workflows.order_by("-updated_at", "-pk").prefetch_related("owner", "search_state")
    shown = Paginator(workflows, _PER_PAGE).get_page(request.GET.get("page"))
    context = {
        "filters": filters,
        "is_filtered": any(field.data for field in filters if field.name != "shared"),
        "page": shown,
        "rows": _rows(list(shown), filters.cleaned_data.get("q", "")),
        "unindexed": found.unindexed,
        "waiting": access.owned_by(user_id).filter(status=Workflow.Status.INPUT_REQUIRED).count(),
        "has_shared": access.shares_for(user_id).exists(),
        "new_chat": _NewChat(),
        "offline": options.MODEL == "offline",
    }
    return render(request, "list/page.html", context, 400 if filters.errors else 200)


def _rows(workflows: Sequence[Workflow], query: str) -> list[_Row]:
    # Each strand ends in one leaf.
    branches = dict(
        Strand.objects.filter(workflow__in=workflows).values_list("workflow").annotate(Count("pk"))
    )
    matcher = Matcher(query)
    rows = [
        _Row(
            workflow,
            href=link(workflow, "found", q=query) if query else link(workflow),
            title=matcher.marked(str(workflow) if workflow.title or workflow.newest_ts else "New chat"),
            thread_id=matcher.marked(workflow.thread_id),
            values=list(metadata.of(workflow).items())[:_VALUES_SHOWN],
            branches=branches.get(workflow.pk, 0),
        )
        for workflow in workflows
    ]
    if query:
        for row in rows[:_PASSAGES_AT_ONCE]:
            with suppress(NotFound):  # it has just been deleted
                row.hit = consistent_read(row.workflow, partial(best_hit, row.workflow, query))
        for row in rows[_PASSAGES_AT_ONCE:]:
            row.passage_href = link(row.workflow, "passage", q=query)
    return rows


@page("POST")
def create(request: HttpRequest) -> HttpResponse:
    form = _NewChat(request.POST)
    if not form.is_valid():
        raise Invalid(f"Unknown agent. Choose one of: {', '.join(agent_names())}.")
    user: Any = request.user
    with write_transaction():
        workflow = Workflow.objects.create(
            owner=user, agent=form.cleaned_data["agent"] or "chat", external=False
        )
    return redirect(link(workflow))
