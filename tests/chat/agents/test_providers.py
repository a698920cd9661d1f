"""The real OpenAI and Anthropic clients, against a server on loopback."""

import json
import threading

import pytest
from django.core import mail

from tests.support.api import eventually, set_flag
from tests.support.events import listen
from workflows.flags import Flag

QUESTION = ("clarification_question", json.dumps({"question": "Which?", "options": ["A", "B"]}))
pytestmark = pytest.mark.parametrize("provider", ["openai", "anthropic"], indirect=True)


@pytest.fixture
def thread(api, provider):
    return api.create(notify=True)


def test_it_streams_and_a_cancel_stops_it_midway(thread, provider, url):
    provider.replies += [["Hel", hold := threading.Event(), "lo"]]
    with listen(url, thread.api.token, thread.id) as until:
        until(event="status")
        run_id = thread.post("messages/", {"content": "hi"}, 202)["run_id"]
        assert until(event="token")[-1].items() >= {"content": "Hel", "run_id": run_id}.items()
        thread.post(f"runs/{run_id}/cancel/", status=200)
        until(status="cancelled", run_id=run_id)
    hold.set()
    thread.say("again")
    assert thread.texts() == ["hi", "again", "Done."]


def test_the_model_gets_the_context_and_nothing_of_a_sibling(thread, provider):
    context = [{"id": "f", "category": "file", "content": "the file's text", "metadata": {"n": 1}}]
    thread.say("first", additional_context=context)
    thread.say("sibling")
    thread.say("edited", replace_message_id=thread.message("sibling")["message_id"])
    assert "the file's text" in provider.last
    assert "sibling" not in provider.last
    assert thread.message("first")["additional_context"] == context


def test_no_call_dangles_after_an_ignored_question_or_a_fork_inside_a_turn(thread, provider):
    provider.replies += [["Let me ask.", QUESTION, QUESTION]]
    thread.say("hi")
    question = thread.message("Let me ask.")
    assert (question["clarification"]["state"], len(provider.requests)) == ("open", 1)
    assert thread.say("neither")["error"] is None
    assert thread.say("from the middle", resume_checkpoint_ts=question["thread_ts"])["error"] is None


def test_a_rate_limit_fails_the_run_keeps_the_message_and_can_be_retried(thread, provider):
    provider.replies += [429] * 3
    run = thread.say("hi")
    assert (run["status"], thread.status, thread.texts()) == ("failed", "failed", ["hi"])
    assert run["error"] == "The model's provider reports a rate limit (HTTP 429): Slow down."
    assert run["error"] in eventually(lambda: mail.outbox)[0].body
    assert thread.post(f"runs/{run['run_id']}/retry/", status=200, wait="true")["status"] == "succeeded"
    assert (thread.status, thread.texts()) == ("idle", ["hi", "Done."])


def test_a_time_out_has_a_readable_reason(thread, provider, settings):
    settings.THREADFOLD_MODEL_TIMEOUT = 0.3
    # The client asks three times if, on a busy machine, it times out before the reply begins.
    provider.replies += [["Hel", hold := threading.Event()]] * 3
    assert thread.say("hi")["error"] == "The model's provider timed out."
    hold.set()


def test_the_flag_decides_whether_the_model_hears_of_the_tool(thread, provider):
    thread.say("hi")
    assert provider.last.count("clarification_question") >= 2
    set_flag(Flag.CLARIFICATION, False)
    thread.say("hi")
    assert "clarification_question" not in provider.last
