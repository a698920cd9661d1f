"""What the forms on a conversation's page do."""

import uuid

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from chat.engine import lifecycle, runs
from chat.engine.errors import InterruptClosed
from chat.messages.approvals import approval_in
from chat.models.runs import pending_step
from chat.pages.base import link, page
from chat.pages.conversation import branch_page
from chat.pages.interrupt_forms import InterruptForm, posted_value
from chat.pages.turn_forms import CopyForm, MessageForm, PostedForm, SettingsForm
from chat.tree.conversation import Conversation
from chat.turns import actions as turns
from chat.turns.answering import NotADecision
from chat.turns.clarify import QuestionClosed
from chat.turns.copies import hosted_copy
from chat.turns.request import Turn, check_json
from threadfold.errors import ThreadfoldError
from workflows.models import Workflow


@page("POST")
def send(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    head = PostedForm(request.POST).checked()["head"]
    try:
        run = turns.start(workflow, MessageForm(request.POST, request.FILES).turn())
    except QuestionClosed as error:
        return _moved_on(request, workflow, head, error)
    except ThreadfoldError as error:  # the page again, with the words that were typed
        waits = "The agent is waiting for an approval. Choose on its card, then send your message."
        problem = waits if isinstance(error, NotADecision) else error
        return branch_page(
            request, workflow, head, error.status, problem=problem, draft=request.POST.get("content")
        )
    return redirect(link(workflow, run=run.pk))


@page("POST")
def answer(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    posted = InterruptForm(request.POST).checked()
    try:
        turn = Turn(
            resume=_posted_answer(request, workflow, posted["head"], posted["interrupt"]),
            interrupt_id=posted["interrupt"],
            resume_checkpoint_ts=posted["head"],
            first_answer=not posted["change"],
            key=posted["key"],
        )
        return redirect(link(workflow, run=turns.start(workflow, turn).pk))
    except InterruptClosed as error:
        return _moved_on(request, workflow, posted["head"], error)
    except ThreadfoldError as error:
        return branch_page(request, workflow, posted["head"], error.status, problem=error)


def _posted_answer(request: HttpRequest, workflow: Workflow, head: str | None, interrupt_id: str) -> object:
    """The form's fields depend on what the interrupt asks."""
    conversation = Conversation(workflow)
    tip = conversation.tip(head)
    question = tip and pending_step(conversation.reader, tip.header).find(interrupt_id)
    if not question:
        raise InterruptClosed
    check_json(
        "The answer", value := posted_value(approval_in(question.value, question.schema), request.POST)
    )
    return value


def _moved_on(request: HttpRequest, workflow: Workflow, head: str | None, error: Exception) -> HttpResponse:
    """The page that sent this was out of date, so show what has happened since."""
    messages.info(request, str(error))
    return redirect(link(workflow, head=head, follow=1))


@page("POST")
def stop(request: HttpRequest, workflow: Workflow, run_id: uuid.UUID) -> HttpResponse:
    lifecycle.cancel(lifecycle.get(workflow, run_id))
    return redirect(link(workflow, run=run_id))


@page("POST")
def retry(request: HttpRequest, workflow: Workflow, run_id: uuid.UUID) -> HttpResponse:
    ended, key = lifecycle.get(workflow, run_id), PostedForm(request.POST).checked()["key"]
    try:
        return redirect(link(workflow, run=runs.retry(workflow, ended, key).pk))
    except ThreadfoldError as error:
        return branch_page(request, workflow, ended.head_ts, error.status, problem=error)


@page("POST", open_to_readers=True)
def continue_copy(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    posted = CopyForm(request.POST).checked()
    try:
        copy, head = hosted_copy(workflow, request.user.pk, posted["agent"], posted["head"], posted["key"])
    except ThreadfoldError as error:
        return branch_page(request, workflow, posted["head"], error.status, problem=error)
    messages.info(request, f"This is your copy, with the agent {copy.agent}. The original is unchanged.")
    return redirect(link(copy, head=head))


@page("POST")
def change_settings(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    posted = SettingsForm(request.POST).checked()
    workflow.set_fields(title=posted["title"], notify=posted["notify"])
    return redirect(link(workflow, head=posted["head"]))
