"""The page's turn forms, posted as a browser without JavaScript posts them."""

import uuid

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import transaction

from chat.engine import lifecycle
from chat.models import Run
from chat.pages.turn_forms import MOST_FILE_BYTES, MOST_FILES
from chat.transcripts.demo import approval
from tests.support.pausing import call, done


@pytest.fixture
def post(client, user):
    client.force_login(user)

    def posted(thread, action, fields, status=302):
        response = client.post(f"/workflows/{thread.id}/{action}/", fields)
        assert response.status_code == status, response.text
        for run in Run.objects.all():
            lifecycle.wait(run)
        return response

    return posted


def asked(thread):
    page = thread.get("messages/")
    return {"head": page["head"], "interrupt": page["interrupts"][0]["id"]}


def test_each_call_of_an_approval_gets_its_own_decision(host, post):
    thread = host("approving")
    thread.say("\n".join(call("send", to=name, copies=1) for name in ("a\r\nnn", "bob", "cy")))
    decisions = {f"action{n}-decision": kind for n, kind in enumerate(["edit", "reject", "approve"])}
    form = {**asked(thread), **decisions, "action0-argument0": "a\r\nnn", "action0-argument1": "2"}
    for wrong, problem in [
        ({"action0-argument1": "two"}, "The argument copies is not valid JSON"),
        ({"action2-argument0": "di"}, "Choose Edit to use them"),
        ({"action1-decision": ""}, "The decision on send"),
        ({"action1-decision": "respond"}, "The decision on send"),
    ]:
        assert problem in post(thread, "answer", {**form, **wrong}, 400).text
    assert (
        "waiting for an approval" in post(thread, "send", {"head": form["head"], "content": "ok"}, 400).text
    )
    post(thread, "answer", {**form, "action1-message": "Not him."})
    assert sorted(done) == ["a\r\nnn x2", "cy"]
    assert any("Not him." in text for text in thread.texts())


def test_a_page_that_is_out_of_date_repeats_nothing(host, post):
    thread = host("approving")
    thread.say(call("send", to="ann"))
    form = {**asked(thread), "action0-decision": "approve"}
    for _ in range(2):
        post(thread, "answer", form)
    post(thread, "send", {"head": form["head"], "content": "no"}, 409)
    assert done == ["ann"]
    edit = {"action0-decision": "edit", "action0-argument0": "bob"}
    changed = {**form, **edit, "change": "true", "key": uuid.uuid4().hex}
    assert post(thread, "answer", changed).url == post(thread, "answer", changed).url
    assert done == ["ann", "bob"]


def test_words_typed_for_one_interrupt_do_not_answer_the_next(host, post):
    thread = host("twice")
    thread.say("hi")
    form = {**asked(thread), "content": "yes"}
    post(thread, "send", form)
    post(thread, "send", form, 409)
    assert ([each["value"] for each in thread.get("messages/")["interrupts"]], done) == (["two"], [])


def test_continue_is_not_repeated_either(host, post, client):
    thread = host("before_tools")
    head = thread.say(call("send", to="ann"))["head"]
    assert "paused before" in client.get(f"/workflows/{thread.id}/").text
    post(thread, "send", {"head": head, "go_on": "true"})
    post(thread, "send", {"head": head, "go_on": "true"}, 409)
    assert done == ["ann"]


def test_any_other_interrupt_takes_text_a_boolean_or_json(host, post):
    thread = host("colour")
    thread.say("hi")
    form = {**asked(thread), "change": "true"}
    for wrong in ({"text": " "}, {"json": "{"}, {"json": "null"}, {"json": '"\\ud800"'}):
        post(thread, "answer", {**form, **wrong}, 400)
    for given in ({"text": "30"}, {"boolean": "false"}, {"json": "[30]"}):
        post(thread, "answer", {**form, **given})
    assert done == ["colour:30", "colour:False", "colour:[30]"]


@pytest.mark.parametrize(
    ("agent", "tool", "kind", "expected"),
    [
        ("per_call", "send", "edit", "bob"),
        ("tools", "review", "edit", '{"type": "edit", "args": {"action": "review", "args": {"to": "bob"}}}'),
        ("tools", "review", "reject", '{"type": "ignore", "args": null}'),
    ],
)
def test_a_decision_is_spelled_as_its_request_expects(host, post, agent, tool, kind, expected):
    thread = host(agent)
    thread.say(call(tool, to="ann"))
    post(thread, "answer", {**asked(thread), "action0-decision": kind, "action0-argument0": "bob"})
    assert done == [expected]


def test_the_demos_approval_saves_its_note(api, post):
    with transaction.atomic():
        approval.create(api.user)
    thread = api.thread(approval.THREAD_ID)
    assert (thread.status, thread.get()["external"]) == ("input_required", False)
    post(thread, "answer", {**asked(thread), "action0-decision": "approve"})
    assert (thread.status, thread.texts()[2].startswith("Saved")) == ("idle", True)


def test_files_are_attached_within_the_limits(api, post):
    def file(name, data, kind):
        return SimpleUploadedFile(name, data, kind)

    thread = api.create()
    post(thread, "send", {"content": "", "files": [file("big", b"x" * (MOST_FILE_BYTES + 1), "a/b")]}, 413)
    post(
        thread, "send", {"content": "", "files": [file("a", b"x", "a/b") for _ in range(MOST_FILES + 1)]}, 400
    )
    post(thread, "send", {"content": "hi", "files": [file("empty", b"", "a/b")]}, 400)
    post(thread, "send", {"content": ""}, 400)
    files = [
        file("a.png", b"png", "image/png"),
        file("b.txt", "é".encode(), "text/plain"),
        file("c.txt", b"\xff", "text/plain"),
    ]
    post(thread, "send", {"content": "Say 1\r\n2", "files": files})
    post(thread, "send", {"content": "Say 3", "replace": thread.messages()[0]["message_id"]})
    parts = thread.messages()[0]["parts"]
    assert [(each["type"], each.get("extras", {}).get("filename")) for each in parts] == [
        ("text", None),
        ("image", "a.png"),
        ("text-plain", "b.txt"),
        ("file", "c.txt"),
    ]
    assert [each["messages"][0]["content"] for each in thread.branches(thread.messages()[0])] == ["Say 1\n2"]
