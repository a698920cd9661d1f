import json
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
        "django.core.mail.EmailMessage.send", lambda *_: (sending.set(), in_time.append(written.wait(20)))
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


def answer(thread, question, status=200, **given):
    return thread.say(status=status, clarification_answer={"message_id": question["message_id"], **given})


def several(options=("A", "B", "C")):
    name, arguments = ask(options=options)
    return calls((name, {**arguments, "multiple": True}))


def test_after_a_skip_the_agent_goes_on_by_its_own_judgement(thread):
    [question] = asked(thread, calls(ask()))
    answer(thread, question, skip=True)
    shown = thread.messages()[1]["clarification"]
    assert (shown["state"], shown["answer"], thread.status) == ("skipped", None, "idle")
    assert "your own judgement" in model.seen[-1][-1].text
    assert answer(thread, question, 409, skip=True)["code"] == "question_closed"
    thread.answer(question, 1, resume_checkpoint_ts=thread.messages()[2]["parent_ts"])
    assert states(thread) == ["answered"]


def test_own_words_answer_the_question_and_the_model_is_told_so(thread):
    [question] = asked(thread, calls(ask()))
    answer(thread, question, text="Both, please")
    shown, reply = thread.messages()[1:3]
    assert shown["clarification"]["state"] == "answered"
    assert shown["clarification"]["answer"] == {
        "option_id": None,
        "label": "Both, please",
        "text": "Both, please",
    }
    assert (reply["content"], reply["message_sub_type"]) == ("Both, please", "clarification_answer")
    assert model.seen[-1][-1].text == "My answer to your question, in my own words: Both, please"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"option_ids": ["option-3", "option-1", "option-3"]}, (None, "A, C", ["option-1", "option-3"])),
        ({"option_id": "option-2"}, ("option-2", "B", ["option-2"])),
    ],
)
def test_a_question_may_take_several_options(thread, given, expected):
    [question] = asked(thread, several())
    assert question["clarification"]["multiple"] is True
    answer(thread, question, **given)
    assert tuple(thread.messages()[1]["clarification"]["answer"].values()) == expected
    assert model.seen[-1][-1].text == expected[1]


def test_a_bad_answer_is_refused_and_leaves_the_question_open(thread, settings):
    settings.THREADFOLD_MAX_MESSAGE_LENGTH = 10
    [question] = asked(thread, calls(ask()))
    for given, cause in [
        ({"option_ids": ["option-1", "option-2"]}, "one option, not several"),
        ({"option_ids": ["none"]}, "no such option"),
        ({"option_ids": []}, "exactly one"),
        ({"skip": False}, "exactly one"),
        ({"skip": True, "text": "A"}, "exactly one"),
        ({"text": " "}, "empty"),
        ({"text": "x" * 11}, "limit of 10"),
    ]:
        assert cause in str(answer(thread, question, 400, **given))
    assert (states(thread), len(thread.messages())) == (["open"], 2)
    answer(thread, question, option_ids=["option-2"], skip=False, text=None)
    assert thread.messages()[1]["clarification"]["answer"] == {"option_id": "option-2", "label": "B"}


@pytest.mark.parametrize("agent", ["chat", "planner"])
def test_each_way_to_answer_works_offline_in_graphql_and_through_an_export(api, agent, tmp_path):
    thread = api.create(agent=agent)
    for given, reply in [
        ({"option_ids": ["option-1", "option-3"]}, "You chose **milk, lemon**."),
        ({"text": "Say honey"}, "You answered: Say honey"),
        ({"skip": True}, "You left it to me, so I go with the option that I recommended."),
    ]:
        thread.say("Help me choose several: milk, sugar, lemon")
        answer(thread, thread.messages()[-1], **given)
        assert thread.texts()[-1] == reply
    (tmp_path / "export.json").write_text(json.dumps({**thread.get("export/"), "id": "copy"}))
    command("import_transcripts", tmp_path / "export.json", "--user", "ada")

    for workflow in (thread, api.thread("copy")):
        query = f"""{{ duoWorkflowWorkflows(workflowId: "{workflow.id}") {{ nodes {{ latestCheckpoint {{
            duoMessages {{ clarification {{ multiple state answer {{ optionIds text }} }} }} }} }} }} }}"""
        data = api.client.post("/api/graphql", {"query": query}, "application/json").json()["data"]
        messages = data["duoWorkflowWorkflows"]["nodes"][0]["latestCheckpoint"]["duoMessages"]
        assert [list(each["clarification"].values()) for each in messages if each["clarification"]] == [
            [True, "answered", {"optionIds": ["option-1", "option-3"], "text": None}],
            [True, "answered", {"optionIds": None, "text": "Say honey"}],
            [True, "skipped", None],
        ]


def test_the_page_renders_a_questions_markdown_and_keeps_its_labels_as_typed(thread, client):
    options = [{"label": "__init__.py", "description": "Use `uv` <b>now</b>"}, "2*3*4"]
    asked(thread, calls(ask("Which **file**?", options)))
    client.force_login(thread.api.user)
    page = client.get(f"/workflows/{thread.id}/").text
    for html in ("Which <strong>file</strong>?", ">__init__.py<", ">2*3*4<", "<code>uv</code> &lt;b&gt;now"):
        assert html in page
