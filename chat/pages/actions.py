"""What the forms on a conversation's page do."""

import uuid

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from chat.engine import lifecycle, runs
from chat.engine.errors import InterruptClosed
from chat.models.runs import pending_step
from chat.pages.base import link, page
from chat.pages.interrupt_forms import InterruptForm, ValueForm
from chat.pages.interrupts import card_of
from chat.pages.refusals import refused
from chat.pages.turn_forms import CopyForm, MessageForm, PostedForm, SettingsForm
from chat.tree.conversation import Conversation
from chat.turns import actions as turns
from chat.turns.copies import hosted_copy
from chat.turns.request import Turn, check_json
from checkpoints.store.reader import Reader
from threadfold.errors import ThreadfoldError
from workflows.models import Workflow

_BRANCHED = "This conversation had newer messages, so yours started a new branch. The others are still there."


@page("POST")
def send(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    head = PostedForm(request.POST).checked()["head"]
    try:
        turn = MessageForm(request.POST, request.FILES).turn()
        is_behind = _is_behind(workflow, turn)
        run = turns.start(workflow, turn)
    except ThreadfoldError as error:
        return refused(request, workflow, head, error)
    if is_behind:
        messages.info(request, _BRANCHED)
    if "from_steps" in request.POST:
        return redirect(link(workflow, "steps", head=run.start_ts))
    return redirect(link(workflow, run=run.pk))


def _is_behind(workflow: Workflow, turn: Turn) -> bool:
    """Whether a new message comes from a page that does not show the end of its branch."""
    is_sent_again = turn.key and workflow.runs.filter(pk=turn.key).exists()
    if turn.content is None or turn.replace_message_id or is_sent_again:
        return False
    conversation = Conversation(workflow)
    tip = conversation.tip(turn.resume_checkpoint_ts)
    return bool(tip and conversation.goes_on(tip))


@page("POST")
def answer(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    posted = InterruptForm(request.POST).checked()
    try:
        turn = Turn(
            resume=_posted_answer(request, workflow, posted["head"], posted["interrupt"]),
            interrupt_id=posted["interrupt"],
            resume_checkpoint_ts=posted["head"],
            first_answer=not posted["change"],
            repeat=posted["repeat"],
            key=posted["key"],
        )
        return redirect(link(workflow, run=turns.start(workflow, turn).pk))
    except ThreadfoldError as error:
        return refused(request, workflow, posted["head"], error)


def _posted_answer(request: HttpRequest, workflow: Workflow, head: str | None, interrupt_id: str) -> object:
    """The form's fields depend on what the interrupt asks."""
    reader = Reader(workflow)
    header = reader.head(head)
    card = header and card_of(pending_step(reader, header), interrupt_id)
    if not card:
        raise InterruptClosed
    if card.approval:
        value = card.approval.answer([form.decision() for form in card.action_forms(request.POST)])
    else:
        value = ValueForm(request.POST).answer()
    check_json("The answer", value)
    return value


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
        return refused(request, workflow, ended.head_ts, error)


@page("POST", open_to_readers=True)
def continue_copy(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    posted = CopyForm(request.POST).checked()
    try:
        copy, head = hosted_copy(workflow, request.user.pk, posted["agent"], posted["head"], posted["key"])
    except ThreadfoldError as error:
        return refused(request, workflow, posted["head"], error)
    messages.info(request, "You are now in your own copy. Nothing you do here changes the original.")
    return redirect(link(copy, head=head))


@page("POST")
def change_settings(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    posted = SettingsForm(request.POST).checked()
    workflow.set_fields(title=posted["title"], notify=posted["notify"])
    return redirect(link(workflow, head=posted["head"]))
