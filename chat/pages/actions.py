"""What the forms on a conversation's page do."""

import uuid
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from rest_framework.exceptions import ValidationError

from chat.api.turn_shapes import TurnSerializer
from chat.models import Run
from chat.pages.base import link, page, render
from chat.pages.conversation import branch_page
from chat.pages.questions import posted_answer
from chat.runs import lifecycle, turns
from chat.runs.clarify import QuestionClosed
from chat.runs.request import Turn
from workflows.api.base import sentences, validated
from workflows.errors import Invalid, ThreadfoldError
from workflows.limits import check_name, storable
from workflows.models import Workflow


@page("POST")
def send(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    head = _head(request)
    try:
        run = turns.start(workflow, _turn(request.POST, head))
    except QuestionClosed as error:
        messages.info(request, str(error))
        return redirect(link(workflow, head=head, follow=1))
    except ThreadfoldError as error:  # the page again, with the words that were typed
        return branch_page(
            request, workflow, head, error.status, problem=error, draft=request.POST.get("content")
        )
    return redirect(link(workflow, run=run.pk))


def _head(request: HttpRequest) -> str | None:
    check_name("head", head := request.POST.get("head", ""))
    return head or None


def _turn(form: Any, head: str | None) -> Turn:
    body: dict[str, Any] = {"resume_checkpoint_ts": head, "replace_message_id": form.get("replace")}
    if "question" in form:
        body["clarification_answer"] = posted_answer(form)
    elif "content" in form:
        body["content"] = form["content"].replace("\r\n", "\n")  # a browser sends every line end as CRLF
    try:
        return Turn(**validated(TurnSerializer, body), first_answer="replace" not in form)
    except ValidationError as error:
        detail: Any = error.detail
        raise Invalid(
            " ".join(text for problems in detail.values() for text in sentences(problems))
        ) from None


@page("POST")
def stop(request: HttpRequest, workflow: Workflow, run_id: uuid.UUID) -> HttpResponse:
    lifecycle.end(lifecycle.get(workflow, run_id), Run.Status.CANCELLED)
    return redirect(link(workflow, run=run_id))


@page("POST")
def retry(request: HttpRequest, workflow: Workflow, run_id: uuid.UUID) -> HttpResponse:
    ended = lifecycle.get(workflow, run_id)
    try:
        return redirect(link(workflow, run=turns.retry(workflow, ended).pk))
    except ThreadfoldError as error:
        return branch_page(request, workflow, ended.head_ts, error.status, problem=error)


@page("POST")
def change_settings(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    check_name("The title", title := storable(request.POST.get("title", "")).strip())
    workflow.set_fields(title=title, notify="notify" in request.POST)
    return redirect(link(workflow, head=_head(request)))


@page("GET", "POST")
def delete(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    if request.method != "POST":
        return render(
            request, "delete/page.html", {"workflow": workflow, "branches": workflow.strands.count()}
        )
    workflow.delete()
    messages.info(request, "The conversation was deleted.")
    return redirect("workflows")
