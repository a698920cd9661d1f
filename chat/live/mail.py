"""The e-mail that tells an owner that a workflow waits for them, or has failed."""

import json
import logging

from django.core.mail import send_mail
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.http import urlencode

from chat.messages.message import preview
from chat.tree.conversation import Conversation
from workflows.conf import options
from workflows.flags import Flag
from workflows.limits import storable
from workflows.models import Workflow

logger = logging.getLogger("threadfold")
_RECENT_MESSAGES = 50


def notify(workflow_id: int) -> None:
    try:
        for workflow in Workflow.objects.filter(pk=workflow_id, notify=True).exclude(owner__email=""):
            _send(workflow)
    except Exception:  # a mail that cannot be sent must not fail the write or the run behind it
        logger.exception("The e-mail for workflow %d was not sent.", workflow_id)


def _send(workflow: Workflow) -> None:
    conversation = Conversation(workflow, Flag.READ_NOTIFICATIONS)
    failed = workflow.status == Workflow.Status.FAILED
    link = options.URL.rstrip("/") + reverse("conversation", args=[workflow.pk])
    questions, interrupts = [], []
    if tip := conversation.tip():
        link += "?" + urlencode({"head": tip.header.thread_ts})
        asked = (
            entry.clarification for entry in conversation.page(tip, _RECENT_MESSAGES if tip.asking else 0)
        )
        questions = [each for each in asked if each and each["state"] == "open"]
        values = (each["value"] for each in conversation.interrupts(tip.header))
        interrupts = [value if isinstance(value, str) else json.dumps(value, indent=2) for value in values]
    run = workflow.runs.order_by("-created_at").first()
    context = {"workflow": workflow, "failed": failed, "run": run, "link": link}
    body = render_to_string("mail/notice.txt", {**context, "questions": questions, "interrupts": interrupts})
    subject = f"{'Failed' if failed else 'Waiting for your answer'}: {preview(str(workflow), 80)}"
    send_mail(subject, storable(body), None, [workflow.owner.email])
