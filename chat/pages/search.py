"""Searching inside one conversation, and opening it at a hit."""

from dataclasses import dataclass
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from chat.pages.base import link, page, panel, render
from chat.pages.queries import Query
from chat.pages.steps.addresses import address_at
from chat.search import hits
from chat.tree.conversation import Conversation
from workflows.consistency import consistent_read
from workflows.models import Workflow
from workflows.search.finding import LONGEST_QUERY


class SearchQuery(Query):
    q = forms.CharField(required=False, max_length=LONGEST_QUERY)
    hit = forms.IntegerField(required=False, min_value=1)  # the number of the one that is shown


@dataclass
class NumberedHit:
    number: int
    hit: hits.Hit
    href: str

    @property
    def step_href(self) -> str | None:
        """For a message inside a subgraph, which the conversation does not show."""
        place = self.hit.place
        return address_at(place.inner.header, head=place.head) if place.inner else None


@page("GET")
def search(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    return panel(request, "search", workflow=workflow, **search_context(request, Conversation(workflow)))


@page("GET")
def open_best(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    """Where a result in the list leads."""
    query = SearchQuery.of(request)["q"]
    found = hits.search(Conversation(workflow), query, only_best=True)
    best = next((each for each in _numbered(workflow, query, found) if each.hit is found.best), None)
    return redirect(best.href if best else link(workflow))


@page("GET")
def passage(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    """For a result in the list, once it is in view."""

    def draw() -> HttpResponse:
        hit = best_hit(workflow, SearchQuery.of(request)["q"])
        return render(request, "search/passage.html", {"hit": hit})

    return consistent_read(workflow, draw, keep_packed=True)


def best_hit(workflow: Workflow, query: str) -> hits.Hit | None:
    return hits.search(Conversation(workflow), query, only_best=True).best


def search_context(request: HttpRequest, conversation: Conversation) -> dict[str, Any]:
    """For the templates in `search/`: the hits of the address's `q`, and where its `hit` is among them."""
    asked = SearchQuery.of(request)
    found = hits.search(conversation, asked["q"])
    numbered = _numbered(conversation.workflow, asked["q"], found)
    context = {"q": asked["q"], "hits": numbered, "more_hits": found.has_more}
    if asked["hit"] and numbered:
        index = min(asked["hit"], len(numbered)) - 1
        context["shown_hit"] = numbered[index]
        context["previous_hit"] = numbered[index - 1]
        context["next_hit"] = numbered[(index + 1) % len(numbered)]
    return context


def _numbered(workflow: Workflow, query: str, found: hits.Hits) -> list[NumberedHit]:
    return [
        NumberedHit(number, hit, link(workflow, head=hit.place.head, at=hit.place.depth, q=query, hit=number))
        for number, hit in enumerate(found.found, 1)
    ]
