"""The list of workflows."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from chat.engine import graphs
from chat.models import Strand, Upload
from chat.pages.base import link, page, render
from chat.pages.list_filters import ListFilters
from chat.pages.search import best_hit
from chat.search.hits import Hit
from chat.search.matching import Matcher, Piece
from chat.templatetags.design import title_of
from checkpoints.inspector import lineages
from checkpoints.store.reader import Reader
from threadfold.errors import BrokenChain, Invalid, NotFound
from workflows import access, sharing
from workflows.conf import options
from workflows.consistency import consistent_read
from workflows.db.connections import write_transaction
from workflows.models import Workflow
from workflows.search import metadata
from workflows.search.finding import Found

_T = TypeVar("_T")
_PER_PAGE = 50
# A passage costs a read of its conversation. The page asks for the others as they come into view.
_PASSAGES_AT_ONCE = 3
_VALUES_SHOWN = 4
_MADE_UP_ID = re.compile(r"[0-9a-f-]{20}", re.IGNORECASE)


@dataclass
class _Row:
    workflow: Workflow
    href: str
    title: list[Piece]
    thread_id: list[Piece]  # empty unless the search matched it
    values: list[tuple[str, Any]]
    branches: int
    failure: tuple[str, str] | None = None
    hit: Hit | None = None
    passage_href: str = ""


@page("GET")
def show(request: HttpRequest) -> HttpResponse:
    filters, user_id = ListFilters(request.GET), request.user.pk
    found = filters.find(user_id) if filters.is_valid() else Found(Workflow.objects.none().order_by("pk"))
    workflows = found.workflows.prefetch_related("owner", "search_state")
    shown = Paginator(workflows, _PER_PAGE).get_page(request.GET.get("page"))
    upload_id = filters.cleaned_data.get("upload")
    context = {
        "filters": filters,
        "page": shown,
        "rows": _rows(list(shown), filters.cleaned_data.get("q", "")),
        "unindexed": found.unindexed,
        "upload": upload_id and Upload.objects.filter(owner=user_id, pk=upload_id).first(),
        "waiting": access.owned_by(user_id).filter(status=Workflow.Status.INPUT_REQUIRED).count(),
        "has_shared": access.has_shares(user_id),
        "shared_ids": set(sharing.made_by(user_id).values_list("workflow", flat=True)),  # `None` is all
        "offline": options.MODEL == "offline",
    }
    return render(request, "list/page.html", context, 400 if filters.errors else 200)


def _rows(workflows: Sequence[Workflow], query: str) -> list[_Row]:
    # Each strand ends in one leaf.
    branches = dict(
        Strand.objects.filter(workflow__in=workflows).values_list("workflow").annotate(Count("pk"))
    )
    matcher = Matcher(query)
    rows = [_row(workflow, matcher, query, branches.get(workflow.pk, 0)) for workflow in workflows]
    for row in rows:
        if row.workflow.status == Workflow.Status.FAILED and not row.workflow.packed:
            row.failure = _read(row.workflow, _failure)
    if query:
        for row in rows[:_PASSAGES_AT_ONCE]:
            row.hit = _read(row.workflow, partial(best_hit, query=query))
        for row in rows[_PASSAGES_AT_ONCE:]:
            row.passage_href = link(row.workflow, "passage", q=query)
    return rows


def _read(workflow: Workflow, read: Callable[[Workflow], _T]) -> _T | None:
    """The list still shows when one of its conversations is damaged, or has just been deleted."""
    with suppress(BrokenChain, NotFound):
        return consistent_read(workflow, partial(read, workflow), keep_packed=True)
    return None


def _row(workflow: Workflow, matcher: Matcher, query: str, branches: int) -> _Row:
    thread_id = matcher.marked(workflow.thread_id) if str(workflow) != workflow.thread_id else []
    values = [pair for pair in metadata.of(workflow).items() if not _MADE_UP_ID.search(str(pair[1]))]
    return _Row(
        workflow,
        href=link(workflow, "found", q=query) if query else link(workflow),
        title=matcher.marked(title_of(workflow)),
        thread_id=thread_id if any(piece.marked for piece in thread_id) else [],
        values=values[:_VALUES_SHOWN],
        branches=branches,
    )


@page("GET", keep_packed=True)
def failure(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    """For the row of a packed workflow, once it is in view."""
    return render(request, "list/failure.html", {"failure": _failure(workflow)})


def _failure(workflow: Workflow) -> tuple[str, str] | None:
    """The node and its error, from the last run or, for an outside agent, from the newest checkpoint."""
    run = workflow.runs.order_by("created_at").values_list("failed_node", "error").last()
    if run and run[1]:
        return run
    reader = Reader(workflow)
    if (head := reader.head()) and (failures := lineages.failure(reader, head)):
        return " › ".join(each.task.label for each in failures), str(failures[-1].task.error)
    return None


@page("POST")
def create(request: HttpRequest) -> HttpResponse:
    """Without a choice, the agent is the project's first graph, or else `chat`."""
    names = graphs.names()
    agent = request.POST.get("agent") or names[0]
    if agent not in names:
        raise Invalid(f"This server has no such agent. Choose one of: {', '.join(names)}.")
    with write_transaction():
        workflow = Workflow.objects.create(owner=cast(Any, request.user), agent=agent, external=False)
    return redirect(link(workflow))
