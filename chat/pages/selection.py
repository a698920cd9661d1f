"""Deleting several conversations at once: those ticked in the list, or all that match its filters."""

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize

from chat.pages.base import came_from, page, render
from chat.pages.list_filters import ListFilters
from threadfold.errors import Conflict, Invalid
from workflows import access
from workflows.db.batches import batches
from workflows.deleting import delete_all
from workflows.models import Workflow

_MOST_NAMED = 10
_ID = forms.IntegerField(min_value=1, max_value=2**63 - 1)


@page("GET", "POST")
def delete(request: HttpRequest) -> HttpResponse:
    """The confirmation posts the ids that it counted, so a conversation that arrives meanwhile stays."""
    own = access.owned_by(request.user.pk)
    if request.method == "POST":
        ids = _ids(request.POST.get("ids", "").split())
        deleted = sum(delete_all(own.filter(pk__in=batch)) for batch in batches(ids, 500))
        if deleted:  # a double click sends the form twice
            messages.info(request, f"{deleted:,} conversation{pluralize(deleted, ' was,s were')} deleted.")
        return redirect("workflows")
    chosen = (
        _matching(request) if "all" in request.GET else own.filter(pk__in=_ids(request.GET.getlist("id")))
    )
    ids = list(chosen.values_list("pk", flat=True))
    context = {
        "ids": " ".join(map(str, ids)),
        "count": len(ids),
        "named": chosen[:_MOST_NAMED],
        "unnamed": max(len(ids) - _MOST_NAMED, 0),
        "back": came_from(request),
    }
    return render(request, "list/delete.html", context)


def _matching(request: HttpRequest) -> QuerySet[Workflow]:
    filters = ListFilters(request.GET)
    if not filters.is_valid():
        raise Invalid("The list's filters have a mistake, so nothing was selected.")
    found = filters.find(request.user.pk)
    if found.unindexed:
        raise Conflict("Some conversations have not been searched yet. Try again in a moment.")
    return found.workflows.filter(owner=request.user.pk)


def _ids(given: list[str]) -> list[int]:
    try:
        return [_ID.clean(each) for each in given]
    except forms.ValidationError:
        raise Invalid("That is not a selection of conversations.") from None
