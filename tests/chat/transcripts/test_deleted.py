"""What was deleted from a conversation stays deleted when its file is imported again."""

import copy

import pytest

from chat.models.imports import DeletedMessages
from tests.support import exports
from tests.support.exports import node

STAYS = "A message that you deleted here stays deleted"


def without_ids(*texts):
    roles = ("user", "assistant")
    return {"id": "t", "messages": [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]}


def delete(thread, text):
    message = thread.message(text)
    address = {"thread_ts": message["thread_ts"], "message_id": message["message_id"]}
    thread.api.call("DELETE", thread.path + "branches/", status=204, **address)


def tree(thread):
    return sorted(each["preview"] for each in thread.get("tree/")["nodes"])


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (without_ids("Hi", "Hello", "PIN 973", "Noted"), "PIN 973"),
        (without_ids("PIN 973", "Noted"), "PIN 973"),
        (exports.chatgpt(), "Try Tromsø."),
        (exports.chatgpt(), "Where to in May?"),
        (exports.claude(), "Sunny"),
        (exports.anthropic(), "Be brief."),
        (exports.anthropic(), "Down"),
        (exports.openwebui(), "Where to?"),
    ],
)
def test_neither_the_file_nor_an_earlier_export_brings_a_message_back(load, api, data, text):
    load(data)
    thread = api.thread()
    export = thread.get("export/")
    delete(thread, text)
    left = tree(thread)
    for again in (data, export):
        report = load(again)
        assert report.startswith("Imported 0 conversations with 0 messages")
        assert STAYS in report
        assert tree(thread) == left

    api.call("DELETE", thread.path, status=204)
    assert STAYS not in load(data)
    assert text in api.thread().texts()


def test_a_later_export_still_adds_what_is_not_below_the_deleted_message(load, api):
    load(exports.chatgpt())
    delete(api.thread(), "Try Tromsø.")
    more = {"q3": node("a1", "user", "By boat?", 9), "a3": node("q", "assistant", "Try Oslo.", 8)}
    report = load(exports.chatgpt("q3", **more))
    assert report.startswith("Imported 1 conversations with 1 messages")
    assert report.count("FILE") == 1
    assert api.thread().texts() == ["Where to in May?", "Try Oslo."]


def test_the_users_own_words_after_a_question_stay_deleted(load, api):
    source = api.create()
    source.say("Help me choose")
    source.say("Say 973")
    data = copy.deepcopy(source.get("export/"))
    for message in data["messages"]:
        del message["id"], message["parent_id"]
    load({**data, "id": "t"})
    delete(api.thread(), "Say 973")
    assert STAYS in load({**data, "id": "t"})
    assert api.thread().texts()[-1] != "973"


def test_what_is_remembered_does_not_depend_on_the_deleted_words(load, api):
    marks = []
    for pin in ("PIN 973", "PIN 111"):
        load(without_ids("Hi", "Hello", pin, "Noted", "Thanks"))
        delete(api.thread(), "Thanks")
        delete(api.thread(), pin)
        marks.append(DeletedMessages.objects.get().marks)
        api.call("DELETE", api.thread().path, status=204)
    assert marks[0] == marks[1] != []
