"""Sharing one conversation or all of them, and ending a share."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from chat.pages.base import came_from, link, page, render
from threadfold.errors import Invalid
from workflows import sharing
from workflows.models import Workflow


class ShareForm(forms.Form):
    kind = forms.ChoiceField(choices=[("user", "A user"), ("group", "A group")], label="Share with")
    name = forms.CharField(widget=forms.TextInput({"autocapitalize": "none", "autocomplete": "off"}))

    def __init__(self, data: Any = None) -> None:
        super().__init__(data, label_suffix="")

    def share(self, request: HttpRequest, workflow: Workflow | None) -> bool:
        """`False` if the form has errors."""
        if not self.is_valid():
            return False
        kind, name = self.cleaned_data["kind"], self.cleaned_data["name"]
        try:
            sharing.start(request.user.pk, workflow.pk if workflow else None, **{kind: name})
        except Invalid as error:
            self.add_error("name", str(error))
            return False
        messages.info(request, f"{name} can now read {'this conversation' if workflow else 'all of them'}.")
        return True


@page("GET", "POST")
def of_workflow(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    form = ShareForm(request.POST or None)
    if form.share(request, workflow):
        return redirect(link(workflow, "shares"))
    mine = sharing.made_by(request.user.pk)
    context = {
        "workflow": workflow,
        "share_form": form,
        "shares": mine.filter(workflow=workflow) | mine.filter(workflow=None),
        "address": request.build_absolute_uri(link(workflow)),
    }
    return render(request, "shares/page.html", context, 400 if form.errors else 200)


@page("POST")
def end(request: HttpRequest, share_id: int) -> HttpResponse:
    sharing.end(request.user.pk, share_id)
    messages.info(request, "The share has ended.")
    return redirect(came_from(request))
