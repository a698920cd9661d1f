"""Sharing one conversation or all of them, and ending a share."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.text import get_text_list

from chat.pages.base import came_from, link, page, render
from threadfold.errors import Invalid
from workflows import sharing
from workflows.models import Share, Workflow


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
            share, _ = sharing.start(request.user.pk, workflow.pk if workflow else None, **{kind: name})
        except Invalid as error:
            self.add_error("name", str(error))
            return False
        messages.info(
            request, f"{'It is' if workflow else 'All your conversations are'} now shared with {share}."
        )
        return True


@page("GET", "POST")
def of_workflow(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    form = ShareForm(request.POST or None)
    if form.share(request, workflow):
        return redirect(link(workflow, "shares"))
    context = {
        "workflow": workflow,
        "share_form": form,
        "shares": sharing.covering(workflow),
        "address": request.build_absolute_uri(link(workflow)),
    }
    return render(request, "shares/page.html", context, 400 if form.errors else 200)


@page("POST")
def end(request: HttpRequest, share_id: int) -> HttpResponse:
    share = sharing.get(request.user.pk, share_id)
    remaining = _remaining_access(share)
    if not share.workflow_id and "confirmed" not in request.POST:
        context = {"share": share, "remaining": remaining, "back": came_from(request)}
        return render(request, "shares/end.html", context)
    sharing.end(request.user.pk, share_id)
    messages.info(request, f"The share with {share} has ended. {remaining}".strip())
    return redirect(came_from(request) if share.workflow_id else "account")


def _remaining_access(share: Share) -> str:
    """A sentence on what the same reader can still read without this share, or "" if that is nothing."""
    others = list(sharing.overlapping(share))
    if not others:
        return ""
    reads_all = any(not other.workflow_id for other in others)
    what = "this conversation" if share.workflow_id else f"{'all' if reads_all else 'some'} of them"
    ways = dict.fromkeys(_way(other, share) for other in others)
    reader = share.user_name or "Its members"
    return f"{reader} can still read {what} through {get_text_list(list(ways), 'and')}."


def _way(other: Share, ended: Share) -> str:
    if other.group_id != ended.group_id:
        return str(other)
    return "shares of single conversations" if other.workflow_id else "your share of all conversations"
