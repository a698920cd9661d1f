"""A reply that is not whole says so, in the API and on the page."""

import json
import re
import threading

import pytest

from chat.messages.endings import NOTICES, incomplete
from chat.models import Run
from tests.support.api import command, eventually
from tests.support.events import listen
from tests.support.providers import End, Refusal, Thought

both_providers = pytest.mark.parametrize("provider", ["openai", "anthropic"], indirect=True)
PLAN = ("update_plan", '{"steps": ["One"]}')


@pytest.fixture
def page(client, user):
    client.force_login(user)
    return lambda thread, **query: client.get(f"/workflows/{thread.id}/", query).text.replace("&#x27;", "'")


def reasons(thread):
    return [each["incomplete"] for each in thread.messages() if each["message_type"] == "agent"]


@pytest.mark.parametrize(
    ("provider", "filtered"), [("openai", "content_filter"), ("anthropic", "refusal")], indirect=["provider"]
)
def test_each_way_that_a_reply_falls_short_is_marked_and_exported(api, provider, filtered, page, tmp_path):
    cases = [
        (["Half a", End.LENGTH], "length"),
        (["Rude", End.FILTER], filtered),
        ([Refusal("I will not help with that.")], "refusal"),
        ([], "empty"),
        ([Thought("Hm")], "empty"),
        (["Half b", End.SILENCE], "stream_lost"),
        (["Half c", End.ABORT], "unfinished"),
        (["Whole."], None),
    ]
    thread = api.create()
    for reply, _ in cases:
        provider.replies.append(reply)
        assert thread.say("Go")["error"] is None
    (tmp_path / "export.json").write_text(json.dumps({**thread.get("export/"), "id": "copy"}))
    command("import_transcripts", tmp_path / "export.json", "--user", "ada")

    for each in (thread, api.thread("copy")):
        assert reasons(each) == [reason for _, reason in cases]
        shown = page(each)
        assert all(NOTICES[reason] in shown for _, reason in cases if reason)
        assert "I will not help with that.</p>" in shown


@pytest.mark.parametrize(
    ("stored", "reason"),
    [
        ({"content": "a", "response_metadata": {"finish_reason": "MAX_TOKENS"}}, "length"),
        (
            {"content": "a", "response_metadata": {"incomplete_details": {"reason": "max_output_tokens"}}},
            "length",
        ),
        ({"content": [{"type": "refusal", "refusal": "No."}]}, "refusal"),
        ({"content": "a", "finish_reason": "error"}, "unfinished"),
        ({"content": "a", "finish_reason": "eos", "normalized_finish_reason": "other"}, None),
        ({"content": "a", "finish_reason": "tool_callstool_calls", "stop_reason": 128009}, None),
        ({"content": None, "tool_calls": [{"name": "f"}]}, None),
        ({"content": [{"type": "image", "url": "a.png"}]}, None),
        ({"content": "a", "id": "lc_run-1", "response_metadata": {"model_provider": "ollama"}}, None),
        ({"content": "a", "response_metadata": 5, "incomplete": [], "refusal": {}}, None),
    ],
)
def test_replies_that_other_programs_stored_are_read_too(stored, reason):
    assert getattr(incomplete(stored), "reason", None) == reason


@both_providers
@pytest.mark.parametrize(
    ("end", "error"),
    [
        (End.ERROR, "The model's provider failed in the middle of its reply: Overloaded"),
        (End.HANG_UP, "The connection to the model's provider was lost before the reply ended."),
    ],
    ids=["error event", "hang-up"],
)
def test_a_failure_in_mid_reply_keeps_the_text_and_names_its_cause(api, provider, page, end, error):
    provider.replies += [["Half of ", "it", end]]
    thread = api.create()
    run = thread.say("hi")
    assert run["error"] == error
    assert all(text in page(thread) for text in ("Half of it", error, "“model”", "Try again"))
    thread.post(f"runs/{run['run_id']}/retry/", status=200, wait="true")
    assert thread.texts() == ["hi", "Done."]
    assert "Half of it" not in page(thread)


def test_a_page_opened_in_mid_reply_has_the_text_so_far_and_stop_keeps_it(api, provider, page, url):
    provider.replies += [["One 🙂 ", "two", hold := threading.Event(), "three"]]
    thread = api.create()
    with listen(url, api.token, thread.id) as until:
        until(event="status")
        run_id = thread.post("messages/", {"content": "hi"}, 202)["run_id"]
        token = until(content="two")[-1]
    assert token["offset"] == 6
    eventually(lambda: f'"{token["message_id"]}" data-text="One 🙂 two"' in page(thread))
    thread.post(f"runs/{run_id}/cancel/", status=200)
    assert all(text in page(thread) for text in ("One 🙂 two", "You stopped this answer.", "Try again"))
    assert thread.texts() == ["hi"]
    hold.set()


def test_a_reply_that_was_stored_is_no_longer_the_draft(api, provider, page):
    provider.replies += [["Let me plan.", PLAN], 403]
    thread = api.create(agent="planner")
    assert thread.say("hi")["status"] == "failed"
    assert (thread.texts()[1], Run.objects.get().draft) == ("Let me plan.", "")


def test_a_failed_regenerate_shows_its_cause_until_it_is_tried_again(api, provider, page):
    thread = api.create()
    thread.say("hi")
    provider.replies += [400, ["Better."]]
    run = thread.say(replace_message_id=thread.message("Done.")["message_id"])
    for query in ({}, {"run": run["run_id"]}):
        assert all(text in page(thread, **query) for text in ("HTTP 400", "Try again"))
    thread.post(f"runs/{run['run_id']}/retry/", status=200, wait="true")
    assert thread.texts() == ["hi", "Better."]
    assert "HTTP 400" not in page(thread, head=run["head"])


@both_providers
@pytest.mark.parametrize("end", [End.LENGTH, End.ABORT])
def test_a_malformed_or_cut_off_call_is_not_run_and_goes_back_to_the_model(api, provider, end):
    cut_off = ("update_plan", '{"steps": ["One", "Tw')
    provider.replies += [[("update_plan", "steps: one")], [cut_off, end], [PLAN]]
    thread = api.create(agent="planner")
    assert thread.say("hi")["error"] is None
    assert [text for text in thread.texts() if text][1:] == [
        "This call was not run: its arguments are not a valid JSON object.",
        "This call was not run: your reply was cut off, so its arguments may not be whole.",
        "The plan has 1 steps.",
        "Done.",
    ]


@pytest.mark.parametrize("arguments", ["steps: one", '{"steps": 5}'])
def test_calls_that_keep_failing_end_the_turn_in_words(api, provider, arguments):
    provider.replies += [[("update_plan", arguments)]] * 10
    thread = api.create(agent="planner")
    thread.say("hi")
    assert len(provider.requests) == 3
    assert thread.texts()[-1] == "I have stopped: my last 3 calls of `update_plan` did not succeed."


def test_reasoning_in_the_text_of_a_reply_is_folded_on_the_page(api, provider, page):
    provider.replies += [["<think>Clouds.</think>Take a coat."]]
    thread = api.create()
    thread.say("hi")
    assert re.search(
        r"<details[^>]*reasoning.*?Clouds\..*?</details>\s*<div[^>]*><p>Take a coat", page(thread), re.S
    )


def test_nobody_is_asked_to_approve_a_call_that_was_cut_off(api, provider):
    provider.replies += [[("save_note", '{"title": "a", "text": "cu"}'), End.ABORT]]
    thread = api.create(agent="notes")
    thread.say("hi")
    assert (thread.status, "was not run" in "".join(thread.texts())) == ("idle", True)
