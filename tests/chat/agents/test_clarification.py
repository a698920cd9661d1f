import threading

import pytest
from django.core import mail
from langchain_core.messages import AIMessage

from tests.support.api import command, eventually, set_flag
from tests.support.graphs import calls, model
from threadfold.cache import cache
from workflows.flags import Flag


def ask(question="Which?", options=("A", "B")):
    return "clarification_question", {
        "question": question,
        "options": options if isinstance(options, str) else list(options),
    }


@pytest.fixture
def thread(api, own_agents):
    model.replies.clear()
    model.seen.clear()
    return api.create(agent="asking")


def asked(thread, *replies):
    model.replies[:] = replies
    assert thread.say("Help")["status"] == "succeeded"
    return [each for each in thread.messages() if each["clarification"]]


def states(thread, **query):
    return [each["clarification"]["state"] for each in thread.messages(**query) if each["clarification"]]


def test_a_dialogue_of_two_questions(thread):
    rich = {"id": "a", "label": "A", "description": "First", "recommended": True}
    [first] = asked(
        thread, calls(ask(options=[rich, "B"]), content="Hm."), calls(ask("Size?")), AIMessage("Done")
    )
    assert (first["message_type"], first["message_sub_type"], first["content"]) == (
        "agent",
        "clarification_question",
        "Hm.",
    )
    assert first["clarification"]["options"] == [
        rich,
        {"id": "option-2", "label": "B", "description": None, "recommended": False},
    ]
    assert (thread.status, len(model.seen)) == ("input_required", 1)
    thread.answer(first, 0)
    thread.answer(thread.messages()[-1], 1)

    for _ in range(2):
        shown = [(each["content"], each["message_sub_type"]) for each in thread.messages()]
        question, answer = "clarification_question", "clarification_answer"
        assert shown == [
            ("Help", None),
            ("Hm.", question),
            ("A", answer),
            ("", question),
            ("B", answer),
            ("Done", None),
        ]
        assert thread.messages()[1]["clarification"]["answer"] == {"option_id": "a", "label": "A"}
        assert (states(thread), thread.status) == (["answered", "answered"], "idle")
        cache.clear()
        command("reindex")


def test_an_ignored_question_is_closed(thread):
    [question] = asked(thread, calls(ask()))
    head = thread.get("messages/")["head"]
    thread.say("Neither")
    assert (states(thread), states(thread, head=head), thread.status) == (["ignored"], ["open"], "idle")
    assert thread.answer(question, 0, 409)["code"] == "question_closed"


def test_an_answer_counts_once_and_a_changed_one_makes_a_branch(thread):
    [question] = asked(thread, calls(ask()))
    unknown = {"message_id": question["message_id"], "option_id": "none"}
    assert "no such option" in thread.say(status=400, clarification_answer=unknown)["detail"]
    first = thread.answer(question, 0)["head"]
    assert thread.answer(question, 0, 409)["code"] == "question_closed"
    thread.answer(question, 1, resume_checkpoint_ts=thread.message("A")["parent_ts"])
    assert [each.content for each in model.seen[-1] if each.type == "human"] == ["Help", "B"]
    assert [
        thread.messages(**query)[1]["clarification"]["answer"]["label"] for query in ({}, {"head": first})
    ] == ["B", "A"]
    assert thread.message("B")["alternative_count"] == 1


def test_the_state_is_right_when_the_answer_is_on_another_page(thread):
    thread.answer(asked(thread, calls(ask()))[0], 0)
    older = thread.api.client.get(thread.get("messages/", page_size=2)["next"]).json()["results"]
    assert older[-1]["clarification"]["state"] == "answered"


def test_of_two_questions_the_first_shows_and_other_tools_still_run(thread):
    [question] = asked(thread, calls(("weather", {"city": "Oslo"}), ask("One?"), ask("Two?")))
    assert (question["clarification"]["question"], len(model.seen), thread.status) == (
        "One?",
        1,
        "input_required",
    )
    thread.answer(question, 0)
    results = [each.content for each in model.seen[-1] if each.type == "tool"]
    assert results[0] == "Sun in Oslo"
    assert "later" in results[2]
    assert states(thread) == ["answered"]


@pytest.mark.parametrize(
    "options", ['["A", "B"]', ["A", " a ", "B"], [{"id": "x", "label": "A"}, {"id": "x", "label": "B"}]]
)
def test_malformed_options_are_repaired_where_the_meaning_is_plain(thread, options):
    [question] = asked(thread, calls(ask(options=options)))
    shown = question["clarification"]["options"]
    assert [each["label"] for each in shown] == ["A", "B"]
    assert shown[0]["id"] != shown[1]["id"]


@pytest.mark.parametrize(
    "bad", [ask(options=["A"]), ask(question=" "), ask(options="ABCDEFG"), ask(options=list("ABCDEFG"))]
)
def test_other_malformed_calls_go_back_to_the_model_a_bounded_number_of_times(thread, bad):
    assert asked(thread, *(calls(bad) for _ in range(10))) == []
    assert (len(model.seen), model.seen[-1][-1].status, thread.status) == (3, "error", "idle")
    assert "tell me more" in thread.texts()[-1]


def test_a_question_can_be_regenerated(thread):
    [question] = asked(thread, calls(ask("One?")), calls(ask("Two?")))
    thread.say(replace_message_id=question["message_id"])
    assert thread.messages()[-1]["clarification"]["question"] == "Two?"
    assert thread.branches(thread.messages()[-1])[0]["messages"][0]["clarification"]["state"] == "open"


def test_with_the_flag_off_old_questions_show_and_no_new_one_is_asked(api):
    thread = api.create()
    thread.say("Help me choose")
    set_flag(Flag.CLARIFICATION, False)
    thread.say("Help me choose")
    assert (states(thread), thread.status) == (["ignored"], "idle")


def test_the_owner_gets_a_mail_that_quotes_the_question_if_they_asked(thread):
    asked(thread, calls(ask()))
    assert mail.outbox == []
    thread.api.call("PATCH", thread.path, {"notify": True, "title": "Two\nlines"})
    asked(thread, calls(ask("Tea <or> coffee?")))
    [sent] = eventually(lambda: mail.outbox)
    assert (sent.to, sent.subject) == (["ada@example.com"], "Waiting for your answer: Two lines")
    assert "Tea <or> coffee?" in sent.body
    assert f"/workflows/{thread.id}/?head=" in sent.body


def test_a_slow_mail_server_holds_up_no_write(thread, api, monkeypatch):
    sending, written, in_time = threading.Event(), threading.Event(), []
    monkeypatch.setattr(
        "chat.live.mail.send_mail", lambda *_: (sending.set(), in_time.append(written.wait(20)))
    )
    thread.api.call("PATCH", thread.path, {"notify": True})
    asked(thread, calls(ask()))
    assert sending.wait(20)
    api.create().put("1", None, {})
    written.set()
    assert eventually(lambda: in_time) == [True]


def test_a_mail_failure_fails_no_run(thread, settings):
    settings.EMAIL_BACKEND = "no.such.Backend"
    thread.api.call("PATCH", thread.path, {"notify": True})
    assert len(asked(thread, calls(ask()))) == 1
    assert thread.status == "input_required"
