"""Deleting a conversation."""

from http import HTTPStatus

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache

from chat.models import Strand
from chat.pages.base import page, render
from checkpoints.inspector import sizes
from workflows import sharing
from workflows.models import Workflow


class _Confirmation(forms.Form):
    confirmed = forms.BooleanField(initial=True, widget=forms.HiddenInput)


@never_cache
def delete(request: HttpRequest, id: int) -> HttpResponse:
    response = _delete(request, id=id)
    # A double click sends the form twice, and the browser shows only the second answer.
    if response.status_code == HTTPStatus.NOT_FOUND and _Confirmation(request.POST).is_valid():
        return _deleted(request)
    return response


@page("GET", "POST")
def _delete(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    if request.method == "POST":
        workflow.delete()
        return _deleted(request)
    archived = sizes.archived_branches([workflow]).get(workflow.pk, 0)  # this leaves a packed one packed
    context = {
        "workflow": workflow,
        "branches": Strand.objects.filter(workflow=workflow).count() + archived,
        "shares": sharing.covering(workflow),
        "form": _Confirmation(),
    }
    return render(request, "delete/page.html", context)


def _deleted(request: HttpRequest) -> HttpResponse:
    messages.info(request, "The conversation was deleted.")
    return redirect("workflows")
