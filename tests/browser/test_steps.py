import threading
from typing import TypedDict

from langgraph.graph import START, StateGraph
from playwright.sync_api import expect

from chat.transcripts.demo import failed_run
from tests.support.graphs import T
from tests.support.pages import follow, next_page


def test_an_owner_finds_what_broke_a_run(page, api):
    failed_run.create(api.user)
    page.goto(f"/{api.thread(failed_run.THREAD_ID).path}")
    page.get_by_text("The work of researcher").click()
    expect(page.locator(".subagent")).to_contain_text("search_trains")
    page.locator("#agent-files").get_by_text("/lyon.md").click()
    expect(page.locator(".versions li")).to_have_count(2)
    follow(page.get_by_role("link", name="See what went wrong"))
    step, timeline = page.locator("#step"), page.locator("#timeline")
    expect(step).to_contain_text("OverBudget")
    expect(step).to_contain_text("budget 340")
    step.locator(".channel summary", has_text="messages").first.click()
    expect(step).to_contain_text("user: Plan a weekend")
    timeline.get_by_role("link", name="Inside researcher").click()
    timeline.get_by_text("tools: search_trains").click()
    expect(step.locator("h2")).to_contain_text("inside researcher")
    page.go_back()
    expect(step).to_contain_text("OverBudget")
    with next_page(page):
        timeline.get_by_role("combobox").select_option("budget")
    expect(step.locator(".difference", has_text="budget").locator(".old")).to_contain_text("600")
    follow(step.get_by_role("link", name="Show in the chat"))
    expect(page.locator(".card:has(:target)")).to_contain_text("buy_tickets")


def test_an_external_run_without_messages_is_followed_live(page, api, saver):
    class State(TypedDict):
        count: int

    may_go_on = threading.Semaphore(0)

    def count(state):
        assert may_go_on.acquire(timeout=60)
        return {"count": state["count"] + 1}

    thread = api.create(thread_id="t")
    page.goto(f"/{thread.path}steps/")
    expect(page.get_by_text("No steps yet")).to_be_visible()
    graph = (
        StateGraph(State).add_sequence([("one", count), ("two", count)]).add_edge(START, "one").compile(saver)
    )
    runner = threading.Thread(target=graph.invoke, args=[{"count": 0}, T])
    runner.start()
    try:
        expect(page.locator("#timeline .due")).to_contain_text("one")
        may_go_on.release()
        expect(page.locator("#step h2")).to_have_text("Step 1 · one")
        page.locator("#timeline").get_by_text("Input", exact=True).click()
        expect(page.locator("#step h2")).to_have_text("Step 0 · Input")
    finally:
        may_go_on.release(2)
        runner.join()
    expect(page.locator("#timeline")).to_contain_text("count: 1 → 2")
    expect(page.locator("#step h2")).to_have_text("Step 0 · Input")
