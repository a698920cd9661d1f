"""The e-mail that tells an owner that a workflow waits for them, or has failed."""

import json
import logging
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from django.conf import settings
from django.core.mail import EmailMessage
from django.db import transaction
from django.dispatch import receiver
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.http import urlencode

from chat.messages.message import preview
from chat.models.runs import pending_step
from chat.tree.conversation import Conversation
from checkpoints.store.reader import Step
from checkpoints.store.signals import checkpoint_written
from workflows.conf import options
from workflows.flags import Flag
from workflows.limits import storable
from workflows.models import Workflow

logger = logging.getLogger("threadfold")
_RECENT_MESSAGES = 50
# Python waits for these threads at its exit, so a script's last mail is sent too.
_senders = ThreadPoolExecutor(4, "threadfold-mail")
_unsent: set[Future[None]] = set()


def is_configured() -> bool:
    """Whether the server can send mail. Without `EMAIL_URL`, it has Django's backend that does nothing."""
    return settings.EMAIL_BACKEND != "django.core.mail.backends.dummy.EmailBackend"


def notify(workflow_id: int) -> None:
    """Write the mail now, while the workflow is as it says, and leave the mail server to another thread."""
    if not is_configured():
        return
    try:
        wanted = Workflow.objects.filter(pk=workflow_id, notify=True).exclude(owner__email="")
        for workflow in wanted:
            sending = _senders.submit(_send, workflow_id, _compose(workflow))
            _unsent.add(sending)
            sending.add_done_callback(_unsent.discard)
    except Exception:  # it must not fail the write or the run behind it
        logger.exception("The e-mail for workflow %d could not be written.", workflow_id)


@receiver(checkpoint_written)
def _on_late_checkpoint(*, workflow: Workflow, step: Step, **_: Any) -> None:
    """An interrupt or an error can arrive before its checkpoint, without which the mail cannot quote it."""
    halted = workflow.status in (Workflow.Status.INPUT_REQUIRED, Workflow.Status.FAILED)
    if halted and step.header.thread_ts == workflow.halted_ts and not step.header.checkpoint_ns:
        transaction.on_commit(partial(notify, workflow.pk))


def wait_until_sent() -> None:
    wait(_unsent.copy(), settings.EMAIL_TIMEOUT)


def _send(workflow_id: int, message: EmailMessage) -> None:
    try:
        message.send()
    except Exception:
        logger.exception("The e-mail for workflow %d was not sent.", workflow_id)


def _compose(workflow: Workflow) -> EmailMessage:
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
        values = (each.value for each in pending_step(conversation.reader, tip.header).open_interrupts)
        interrupts = [value if isinstance(value, str) else json.dumps(value, indent=2) for value in values]
    run = workflow.runs.order_by("-created_at").first()
    context = {"workflow": workflow, "failed": failed, "run": run, "link": link}
    body = render_to_string("mail/notice.txt", {**context, "questions": questions, "interrupts": interrupts})
    subject = f"{'Failed' if failed else 'Waiting for your answer'}: {preview(str(workflow), 80)}"
    return EmailMessage(subject, storable(body), to=[workflow.owner.email])
