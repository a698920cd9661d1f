"""The list of workflows."""

from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from chat.models import Strand
from chat.pages.base import link, page, render
from workflows.conf import agent_names, options
from workflows.db.connections import writing
from workflows.errors import Invalid
from workflows.models import Workflow

_PER_PAGE = 50


@page("GET")
def show(request: HttpRequest) -> HttpResponse:
    search, status = request.GET.get("search", "").strip(), request.GET.get("status", "")
    workflows = Workflow.objects.matching(search).filter(owner=request.user.pk).order_by("-updated_at", "-pk")
    shown = Paginator(workflows.filter(status=status) if status else workflows, _PER_PAGE).get_page(
        request.GET.get("page")
    )
    # Each strand ends in one leaf.
    strands = Strand.objects.filter(workflow__in=[workflow.pk for workflow in shown])
    branches = dict(strands.values_list("workflow").annotate(Count("pk")))
    context = {
        "page": shown,
        "rows": [(workflow, branches.get(workflow.pk, 0)) for workflow in shown],
        "search": search,
        "status": status,
        "statuses": Workflow.Status.choices,
        "agents": agent_names(),
        "offline": options.MODEL == "offline",
    }
    return render(request, "list/page.html", context)


@page("POST")
def create(request: HttpRequest) -> HttpResponse:
    agent = request.POST.get("agent", "chat")
    if agent not in agent_names():
        raise Invalid(f"Unknown agent. Choose one of: {', '.join(agent_names())}.")
    user: Any = request.user
    with writing():
        return redirect(link(Workflow.objects.create(owner=user, agent=agent, external=False)))
