"""What a page asks for by itself: only what it lacks, and without taking the tab from the person."""

import threading

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from chat.live.drafts import Drafts
from chat.live.hub import hub
from chat.models import Run
from tests.support.api import eventually, said
from tests.support.pages import held, log_in, next_page, send, shows

_RECORD = """
    window.happened = [];
    const [realFetch, RealStream] = [fetch, EventSource];
    window.fetch = (...given) => happened.push("fetch") && realFetch(...given);
    window.EventSource = class extends RealStream {
        constructor(address) {
            super(address);
            this.addEventListener("status", () => happened.push("status"));
        }
    };
"""
on_both_pages = pytest.mark.parametrize("view", ["", "steps/"], ids=["chat", "steps"])


@pytest.fixture
def thread(api):
    thread = api.create(agent="chat")
    thread.put("1", None, {"messages": said("Hello", "Hi")})
    return thread


@on_both_pages
def test_a_page_that_is_up_to_date_is_not_fetched_again(page, thread, view):
    page.add_init_script(_RECORD)
    page.goto(f"/{thread.path}{view}")
    assert eventually(lambda: page.evaluate("happened")) == ["status"]


@on_both_pages
def test_a_change_before_the_stream_opens_is_drawn(page, thread, view):
    with held(page, "**/events/*"):
        page.goto(f"/{thread.path}{view}")
        error = {"task": "t", "idx": -1, "channel": "__error__", "write_type": "json", "data": "Im5vIg=="}
        thread.post("checkpoint_writes_batch/", {"thread_ts": "1", "checkpoint_writes": [error]})
    expect(page.locator(".status")).to_have_text("Failed")


def test_an_ended_login_is_told_in_the_tree_and_the_tab_stays(page, thread):
    with held(page, "**/tree/*"):
        page.goto(f"/{thread.path}")
        Session.objects.all().delete()
    for part in ("#tree", "#problem"):
        expect(page.locator(part)).to_have_text("Your login has ended. Log in again")
    with next_page(page):
        page.locator("#tree").get_by_role("link").click()
    log_in(page)
    expect(page.locator("#tree .node")).to_have_count(2)


def test_an_ended_login_is_told_in_the_steps_and_only_a_click_leaves(page, thread):
    page.goto(f"/{thread.path}steps/")
    Session.objects.all().delete()
    expect(page.locator("#problem")).to_have_text("Your login has ended. Log in again")
    with next_page(page):
        page.locator(".step-row").click()
    log_in(page)
    expect(page.locator("#timeline [aria-current]")).to_be_visible()


def test_words_that_came_before_the_stream_and_were_stored_late_are_shown(page, api, provider, monkeypatch):
    written, may_store, may_end = (threading.Event() for _ in range(3))
    add, save = Drafts.add, Drafts.save

    def add_and_tell(self, chunk):
        add(self, chunk)
        if chunk.text:
            written.set()

    def save_late(self, **options):
        if may_store.is_set():
            save(self, **options)

    monkeypatch.setattr(Drafts, "add", add_and_tell)
    monkeypatch.setattr(Drafts, "save", save_late)
    provider.replies += [["Once upon", may_end]]
    thread = api.create()
    thread.post("messages/", {"content": "A story"}, 202)
    assert written.wait(60)
    with page.expect_response(lambda response: response.request.resource_type == "fetch"):
        page.goto(f"/{thread.path}")
    may_store.set()
    expect(page.locator("#draft")).to_have_text("Once upon")
    may_end.set()
    shows(page, "A story", "Once upon")


def test_replies_that_are_written_side_by_side_do_not_wipe_each_other(page, api, provider):
    provider.replies += [["Thinking", may_end := threading.Event()]]
    thread = api.create()
    page.goto(f"/{thread.path}")
    eventually(lambda: hub.is_watched(thread.id))
    send(page, "Ask both")
    expect(page.locator("#draft")).to_have_text("Thinking")
    run_id = str(Run.objects.get().pk)
    for name, offset, content in [("a", 0, "Ly"), ("b", 0, "Pa"), ("a", 2, "on"), ("b", 2, "ris")]:
        hub.deliver(thread.id, {"run_id": run_id, "message_id": name, "offset": offset, "content": content})
    expect(page.locator("#draft")).to_have_text("Paris")
    may_end.set()
