"""What the pages do without a browser's help. tests/browser has the rest."""

import re

import pytest
from knox.models import AuthToken

from chat.transcripts import demo
from tests.support.api import command, said, set_flag
from tests.support.pages import main_of
from workflows.flags import Flag


def test_the_list_searches_and_counts_branches(browser, user):
    assert "No conversations yet" in browser.get("/").text
    demo.create(user)
    text = main_of(browser.get("/?search=weekend"))
    assert "4 branches" in text
    assert "planner with" not in text
    assert "planner with" in main_of(browser.get("/?status=input_required"))


def test_the_demo_shows_a_read_flag_at_work(api):
    demo.create(api.user)
    thread = api.thread("demo-both-forms")
    for on, source in ((True, "blobs"), (False, "legacy")):
        set_flag(Flag.READ_API, on)
        assert {each["source"] for each in thread.get("checkpoints/")["results"]} == {source}
    assert "All can be read" in command("verify")


def test_a_workflow_reopens_on_the_branch_last_chosen_until_there_is_news(browser, api):
    thread = api.create()
    thread.put("1", None, {"messages": said("older")})
    thread.put("2", None, {"messages": said("newer")})
    browser.get(f"/workflows/{thread.id}/?head=1")
    assert 'data-message-id="older"' in browser.get(f"/workflows/{thread.id}/").text
    thread.put("3", "2", {"messages": said("newer", "news")})
    assert 'data-message-id="news"' in browser.get(f"/workflows/{thread.id}/").text


def test_paging_in_either_direction_shows_each_message_once(browser, api):
    thread, messages = api.create(), []
    for n in range(70):
        call = {"role": "assistant", "tool_calls": [{"id": f"c{n}", "name": "f", "args": {}}]}
        messages += [
            {"role": "user", "content": f"u{n}"},
            call,
            *[{"role": "tool", "tool_call_id": f"c{n}"}] * (n % 3 > 0),
        ]
    thread.put("1", None, {"messages": messages})
    for direction, path in (
        ("older", f"/workflows/{thread.id}/"),
        ("newer", f"/workflows/{thread.id}/?at=1"),
    ):
        depths = []
        while path:
            text = browser.get(path).text
            depths += map(int, re.findall(r'id="m(\d+)"', text))
            assert "Tool result" not in text  # no result is cut off from its call
            path = next(iter(re.findall(rf'class="more {direction}" href="([^"]+)"', text)), "").replace(
                "&amp;", "&"
            )
        assert sorted(depths) == list(range(1, len(messages) + 1))


def test_a_refused_message_comes_back_with_its_text(browser, api):
    thread = api.create(agent="chat")
    thread.put("1", None, {"messages": []})
    response = browser.post(f"/workflows/{thread.id}/send/", {"content": "my long text", "head": "1"})
    assert response.status_code == 409
    assert "my long text</textarea>" in response.text
    assert "not a UUID" in response.text


def test_a_stale_tab_cannot_answer_again(browser, api):
    thread = api.create()
    head = thread.say("Help me choose")["head"]
    question = thread.messages()[-1]
    thread.answer(question, 0)
    form = {"head": head, "question": question["message_id"], "option": "option-2"}
    assert "no longer open" in browser.post(f"/workflows/{thread.id}/send/", form, follow=True).text
    assert thread.messages()[2]["alternative_count"] == 0


def test_rename_download_and_delete(browser, api):
    thread = api.create()
    thread.say("Say 1")
    path = f"/workflows/{thread.id}/"
    browser.post(f"{path}settings/", {"title": "Renamed", "notify": "on"})
    assert thread.get().items() >= {"title": "Renamed", "notify": True}.items()
    dated = re.sub(r"[\d-]{10} [\d:]{5} UTC", "DATE", browser.get(f"{path}download/").text)
    assert dated == "# Renamed\n\n## User\n\n*DATE*\n\nSay 1\n\n## Agent\n\n*DATE*\n\n1\n"
    assert "gone for good" in browser.get(f"{path}delete/").text
    assert thread.get()
    browser.post(f"{path}delete/")
    thread.get(status=404)


def test_the_page_for_an_unknown_address_takes_no_connection(browser, django_assert_num_queries):
    with django_assert_num_queries(0):
        assert "no such page" in browser.get("/unknown").text


def test_a_token_is_shown_once_and_can_be_revoked(browser):
    token = re.search(r'id="token">(\w+)<', browser.post("/accounts/tokens/").text)[1]
    assert token not in browser.get("/accounts/tokens/").text
    browser.post("/accounts/tokens/revoke/", {"key": AuthToken.objects.get().token_key, "confirmed": "1"})
    assert not AuthToken.objects.exists()


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("?head=x", 404),
        ("?run=x", 404),
        ("?at=x", 400),
        ("?head=%00", 400),
        ("?at=99", 200),
        ("?before=1", 200),
        ("?after=99", 200),
        ("compare/", 200),
    ],
)
def test_an_odd_address_gets_a_page(browser, api, query, status):
    thread = api.create()
    thread.put("1", None, {"messages": said("\ud800"), "plan": {"steps": [1, {"description": None}]}})
    assert browser.get(f"/workflows/{thread.id}/{query}").status_code == status
