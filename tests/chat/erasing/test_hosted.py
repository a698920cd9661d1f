"""Deleting from hosted conversations, imported ones and those posted as GitLab does."""

import json

import pytest

from chat.models import Bookmark, Run
from tests.support.api import append, command, packed, replace, said, texts
from tests.support.pausing import DELEGATE, call, done, faults
from tests.support.rows import all_rows, tables_with

SECRET = "My password is Zanzibar"


def test_the_only_message_goes_with_its_title(api, erase):
    thread = api.create()
    thread.say(SECRET + ", and so on" * 20)
    assert erase(thread, thread.messages()[0]) >= {"Workflow", "SearchWords", "CheckpointBlob"}
    assert (thread.texts(), Run.objects.count()) == ([], 0)
    thread.say("Say 1")
    assert (thread.texts(), thread.get()["title"]) == (["Say 1", "1"], "Say 1")


def test_a_title_that_has_the_fences_of_its_message_goes(api, erase):
    thread = api.create(title="Use this: ```env KEY=Zanzibar…")
    thread.put("1", None, {"messages": said("Use this:\n```env\nKEY=Zanzibar\nPORT=1\n```")})
    assert "Workflow" in erase(thread, thread.messages()[0])


def test_a_chosen_title_and_a_retry_stay(api, delete):
    thread = api.create(title="Trips")
    thread.say(SECRET)
    first = thread.message(SECRET)
    thread.say(replace_message_id=first["message_id"])
    retried = texts(thread.messages())
    delete(thread, first)
    assert (thread.texts(), thread.messages()[0]["alternative_count"]) == (retried, 0)
    delete(thread, thread.messages()[0])
    assert (tables_with("zanzibar"), thread.get()["title"]) == (set(), "Trips")


def test_a_failed_run_goes_with_its_error_and_its_status(host, erase):
    thread = host("tools")
    thread.say("Hello")
    faults.append("Zanzibar")
    thread.say(call("send", to="Zanzibar"))
    assert thread.status == "failed"
    assert "Run" in erase(thread, thread.messages()[2])
    assert (thread.status, Run.objects.count()) == ("idle", 1)


@pytest.mark.parametrize("name", ["colour", "delta_colour", "nested_colour"])
@pytest.mark.parametrize("answers", [("Zanzibar", "red"), ("red", "Zanzibar")])
def test_one_of_two_answers_goes(host, erase, name, answers):
    thread = host(name)
    thread.say("Start")
    thread.say(resume=answers[0])
    replies = {answers[0]: thread.messages()[-1]}
    [old] = thread.get("messages/")["answers"]
    thread.say(resume=answers[1], interrupt_id=old["interrupt_id"], resume_checkpoint_ts=old["thread_ts"])
    replies[answers[1]] = thread.messages()[-1]
    assert erase(thread, replies["Zanzibar"]) >= {"Run", "CheckpointWrite"}
    assert thread.texts()[-1] == "did colour:red"
    assert [each["answer"] for each in thread.get("messages/")["answers"]] == ["red"]
    assert thread.say("Again")["status"] == "succeeded"


def test_a_question_that_it_passed_over_is_open_again(host, erase):
    thread = host("approving")
    thread.say(call("send", to="ann"))
    waiting = thread.get("messages/")
    thread.say(
        SECRET, resume_checkpoint_ts=waiting["head"], replace_message_id=waiting["results"][0]["message_id"]
    )
    erase(thread, thread.message(SECRET))
    assert (thread.get("messages/"), thread.status) == (waiting, "input_required")
    thread.say(resume={"decisions": [{"type": "approve"}]})
    assert done == ["ann"]


def test_an_approval_is_not_used_again(host, delete):
    thread = host("approving")
    thread.say(call("send", to="ann"))
    thread.say(resume={"decisions": [{"type": "approve"}]})
    delete(thread, thread.message("did ann"))
    thread.say("Never mind")
    assert (done, thread.texts()[-1]) == (["ann"], "Finished: Never mind")


def test_one_result_of_parallel_sends_goes(host, erase):
    thread = host("fanned")
    thread.say("Start")
    asked = {each["value"]: each["id"] for each in thread.get("messages/")["interrupts"]}
    thread.say(resume="red", interrupt_id=asked["a"])
    thread.say(resume="Zanzibar", interrupt_id=asked["b"])
    erase(thread, thread.message("did b:Zanzibar"))
    assert (thread.texts(), thread.status) == (["Start", "did a:red"], "idle")
    assert thread.say("Again")["status"] == "succeeded"


def test_waiting_subagents_go(host, erase):
    thread = host("deep")
    thread.say("Hello")
    thread.say(DELEGATE.replace("ann", "Zanzibar"))
    assert thread.status == "input_required"
    erase(thread, thread.messages()[2])
    assert thread.status == "idle"
    thread.say("Bye")
    assert thread.texts() == ["Hello", "Finished: Hello", "Bye", "Finished: Bye"]


def test_a_branch_of_an_imported_tree_goes(api, erase, tmp_path):
    source = api.create()
    source.say(SECRET)
    source.say("Say 1", replace_message_id=source.messages()[0]["message_id"])
    (tmp_path / "tree.json").write_text(json.dumps(source.get("export/")))
    api.call("DELETE", source.path, status=204)
    command("import_transcripts", tmp_path / "tree.json", "--user", "ada")
    [found] = api.get("workflows/")["results"]
    thread = api.thread(found["thread_id"])
    [branch] = thread.branches(thread.message("Say 1"))
    erase(thread, branch["messages"][0])
    thread.say("Say 2")
    assert thread.texts() == ["Say 1", "1", "Say 2", "2"]


def log(*contents):
    return [{"message_type": "user", "content": each, "message_id": f"m{len(each)}"} for each in contents]


@pytest.mark.parametrize(
    ("blobs", "kept"),
    [
        ([append("ui_chat_log", log(SECRET))], []),
        ([append("ui_chat_log", log("bb", SECRET))], ["bb"]),
        ([append("ui_chat_log", log("bb", SECRET)), replace("ui_chat_log", log("sum"))], ["bb"]),
        ([append("ui_chat_log", log("bb")), replace("ui_chat_log", log("sum", SECRET))], ["bb", "sum"]),
    ],
)
@pytest.mark.parametrize("keys", [["ui_chat_log", "history"], None])
def test_gitlabs_shapes(api, erase, blobs, kept, keys):
    thread = api.create()
    thread.put_blobs("1", None, [append("ui_chat_log", log("a"))], keys)
    write = {"task": "t", "idx": 0, "channel": "history", "write_type": "json", "data": packed(SECRET)}
    thread.post("checkpoint_writes_batch/", {"thread_ts": "1", "checkpoint_writes": [write]})
    history = [] if kept else [append("history", {"agent": [SECRET]})]
    thread.put_blobs("2", "1", [*blobs, *history], keys)
    thread.put_blobs("3", "2", [append("ui_chat_log", log("later"))], keys)
    erase(thread, thread.message(SECRET))
    assert thread.texts() == ["a", *kept]
    thread.put_blobs("4", thread.get("messages/")["head"], [append("ui_chat_log", log("next"))], keys)
    assert thread.texts() == ["a", *kept, "next"]


def test_it_refuses_what_would_take_an_alternative_along(api, delete):
    thread = api.create()
    edited = {**log(SECRET)[0], "content": "Edited"}
    thread.put_blobs("1", None, [append("ui_chat_log", [*log(SECRET), edited])], ["ui_chat_log"])
    thread.put("2", None, {"ui_chat_log": log(SECRET)})
    before = all_rows()
    refusal = delete(thread, {**thread.message(SECRET), "thread_ts": "2"}, 409)
    assert (refusal["code"], "stored together" in refusal["detail"]) == ("not_deletable", True)
    assert all_rows() == before


def test_bad_requests_change_nothing(api, own_agents, delete):
    thread = api.create(agent="hanging")
    thread.post("messages/", {"content": SECRET}, 202)
    message = thread.message(SECRET)
    assert delete(thread, message, 409)["code"] == "run_in_progress"
    thread.post(f"runs/{Run.objects.get().pk}/cancel/", status=200)
    for name in ("thread_ts", "message_id"):
        delete(thread, {**message, name: "unknown"}, 404)
        assert list(delete(thread, {**message, name: ""}, 400)["fields"]) == [name]
    assert thread.texts() == [SECRET]


def test_the_page_says_what_will_go(api, client):
    thread = api.create()
    thread.say("Say 1")
    thread.say(f"Say <b>{SECRET}")
    head = thread.say("Say 3")["head"]
    thread.say("Say 4", replace_message_id=thread.message("Say 3")["message_id"])
    client.force_login(api.user)
    message = thread.messages()[2]
    query = f"?thread_ts={message['thread_ts']}&message_id={message['message_id']}"
    address = f"/workflows/{thread.id}/branches/delete/{query}"
    assert address.replace("&", "&amp;") in client.get(f"/workflows/{thread.id}/", {"head": head}).text
    assert Bookmark.objects.exists()

    page = client.get(address).text
    assert "5 messages that follow it on 2 branches" in page
    assert "Say &lt;b&gt;My password" in page
    for _ in range(2):  # a double click
        assert "The message is deleted" in client.post(address, follow=True).text
    assert (thread.texts(), tables_with("zanzibar")) == (["Say 1", "1"], set())
    assert not Bookmark.objects.filter(head_ts=head).exists()


def erase_page(thread, content):
    message = thread.message(content)
    query = f"?thread_ts={message['thread_ts']}&message_id={message['message_id']}"
    return f"/workflows/{thread.id}/branches/delete/{query}"


def test_the_page_shows_a_title_that_stays_and_renames_it(api, client):
    titled, untitled = api.create(title="Zanzibar login"), api.create()
    client.force_login(api.user)
    for thread in (titled, untitled):
        thread.say(SECRET)
    assert "The title stays" not in client.get(erase_page(untitled, SECRET)).text
    client.post(erase_page(untitled, SECRET))
    address = erase_page(titled, SECRET)
    assert 'value="Zanzibar login"' in client.get(address).text
    assert "at most 255" in client.post(address, {"title": "x" * 256}).text
    client.post(address, {"title": "Login"})
    assert (titled.get()["title"], titled.texts(), tables_with("zanzibar")) == ("Login", [], set())


@pytest.mark.parametrize("of_all", [False, True])
def test_the_pages_say_when_readers_may_have_copies(api, client, django_user_model, of_all):
    thread = api.create()
    thread.say(SECRET)
    client.force_login(api.user)
    pages = [erase_page(thread, SECRET), f"/workflows/{thread.id}/delete/"]
    assert not any("keeps these words" in client.get(page).text for page in pages)
    django_user_model.objects.create_user("bob")
    api.call("POST", "shares/", {"user": "bob", "workflow": None if of_all else thread.id}, 201)
    assert all("with bob. Any copy" in client.get(page).text for page in pages)


def test_the_page_refuses_in_plain_words_and_keeps_the_title(api, client):
    thread = api.create(title="Trips")
    thread.put("1", None, {"messages": said("Where to?"), "draft": SECRET})
    thread.put("2", "1", {"messages": said("Where to?", SECRET)})
    client.force_login(api.user)
    refused = client.post(erase_page(thread, SECRET), {"title": "Other"})
    assert (refused.status_code, thread.get()["title"]) == (409, "Trips")
    assert "Delete from an earlier message" in refused.text
    assert "checkpoint" not in refused.text.lower()
