import threading
from contextlib import nullcontext

import pytest
from django.core import mail
from django.core.mail.backends.locmem import EmailBackend
from django.db import transaction
from langgraph.types import Interrupt

from chat.live.mail import wait_until_sent
from tests.support import graphs
from workflows.models import Workflow


def test_a_graph_does_not_wait_for_the_mail_server(api, new_saver, monkeypatch):
    answered, send = threading.Event(), EmailBackend.send_messages

    def send_slowly(backend, messages):
        answered.wait(60)
        return send(backend, messages)

    monkeypatch.setattr(EmailBackend, "send_messages", send_slowly)
    api.create(thread_id="t")
    Workflow.objects.update(notify=True)
    graphs.say(graphs.approval.compile(new_saver()), "hi")
    assert mail.outbox == []
    answered.set()
    wait_until_sent()
    [sent] = mail.outbox
    assert "Go ahead?" in sent.body


@pytest.mark.parametrize("at_once", [False, True])
def test_one_mail_quotes_an_interrupt_that_came_before_its_checkpoint(api, saver, at_once):
    api.create(thread_id="t")
    Workflow.objects.update(notify=True)
    with transaction.atomic() if at_once else nullcontext():  # as when two threads commit in quick succession
        saver.put_writes(graphs.at("2"), [("__interrupt__", [Interrupt("Go ahead?")])], "task")
        graphs.put(saver, graphs.T, {}, id="1")
        graphs.put(saver, graphs.at("1"), {}, id="2")
    wait_until_sent()
    [sent] = mail.outbox
    assert "Go ahead?" in sent.body


def test_nothing_is_sent_or_printed_without_a_mail_server(api, saver, settings, monkeypatch):
    settings.EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
    sent = []
    monkeypatch.setattr(mail.EmailMessage, "send", lambda message: sent.append(message))
    api.create(thread_id="t")
    Workflow.objects.update(notify=True)
    graphs.say(graphs.approval.compile(saver), "hi")
    wait_until_sent()
    assert sent == []
