"""The answer to a form that the engine has refused: the page again, with the reason and what was typed."""

import re
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from chat.engine.errors import InterruptClosed, WouldRepeat
from chat.pages.base import link
from chat.pages.conversation import branch_page
from chat.pages.graph_input import input_context
from chat.pages.steps.view import steps_page
from chat.turns.answering import NotADecision
from chat.turns.clarify import QuestionClosed
from threadfold.errors import ThreadfoldError
from workflows.models import Workflow

_ANSWER_FIELD = re.compile(r"text|json|words|action\d+-(argument\d+|message)")
_NEEDS_A_DECISION = "The agent is waiting for an approval. Choose on its card, then send your message."


def refused(
    request: HttpRequest, workflow: Workflow, head: str | None, error: ThreadfoldError
) -> HttpResponse:
    posted = request.POST
    context: dict[str, Any] = input_context(workflow) | {"problem": error}
    if isinstance(error, WouldRepeat):  # the page asks, and offers to send the same form again
        fields = [(name, value) for name, values in posted.lists() for value in values]
        context |= {"to_repeat": error.calls, "posted": fields}
    else:
        context["unsent"] = [
            posted[n] for n in posted if _ANSWER_FIELD.fullmatch(n) and str(posted[n]).strip()
        ]
    context["draft"] = posted.get("content") or posted.get("input")
    if isinstance(error, NotADecision) and "content" in posted:
        context["problem"] = _NEEDS_A_DECISION
    has_moved_on = isinstance(error, InterruptClosed | QuestionClosed)
    if has_moved_on and not (context["unsent"] or context["draft"]):  # as after a double click
        messages.info(request, str(error))
        return redirect(link(workflow, head=head, follow=1))
    if context["opens_in_steps"] or "from_steps" in posted:
        return steps_page(request, workflow, head, error.status, **context)
    return branch_page(request, workflow, head, error.status, follow=has_moved_on, **context)
