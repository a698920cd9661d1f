"""Nothing is lost or done twice when a person wanders off, or the network or a login fails."""

import re
import threading

from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from chat.models import Run
from tests.support.api import eventually
from tests.support.pages import button, finished, follow, log_in, message_box, next_page, send, shows


def test_back_compare_and_a_change_of_branch_lose_nothing(page):
    page.goto("/")
    follow(button(page, "New chat"))
    texts = []
    for n in "123":
        send(page, f"Say {n}")
        texts += [f"Say {n}", n]
        shows(page, *texts)
    page.go_back()
    follow(page.locator("#recent").get_by_role("link", name="Say 1"))
    shows(page, *texts)

    page.locator("#m5").get_by_text("Edit", exact=True).click()
    page.locator("#m5").get_by_label("Edited message").fill("Say 4")
    page.keyboard.press("Enter")
    shows(page, *texts[:4], "Say 4", "4")
    message_box(page).fill("half a thought")
    follow(page.get_by_role("link", name="Compare", exact=True))
    expect(page.locator(".sides .text")).to_have_text(["Say 4", "Say 3", "4", "3"])

    page.go_back()
    follow(page.get_by_label("Previous alternative"))
    shows(page, *texts)
    expect(message_box(page)).to_have_value("half a thought")
    send(page, "Say 5")
    shows(page, *texts, "Say 5", "5")
    page.reload()
    expect(message_box(page)).to_have_value("")


def test_a_streaming_reply_survives_a_second_click_a_reload_and_a_scroll(page, api, provider):
    first, second, third, last = (threading.Event() for _ in range(4))
    provider.replies += [
        ["One."],
        ["Two."],
        ["😀 Once\n" * 60, first, "upon\n" * 20, second, "a time", third],
    ]
    provider.replies += [["More", last]]
    thread = api.create()
    thread.say("Hello")
    thread.say("Hi", replace_message_id=thread.message("Hello")["message_id"])
    page.goto(f"/workflows/{thread.id}/")
    draft = page.locator("#draft")

    message_box(page).fill("A story")
    place = button(page, "Send").bounding_box()
    for _ in range(2):
        page.mouse.click(place["x"] + place["width"] / 2, place["y"] + place["height"] / 2)
        expect(button(page, "Stop")).to_be_visible()
    page.reload()
    expect(draft).to_have_text("😀 Once " * 60)

    page.locator("#scroller").evaluate("scroller => scroller.scrollBy(0, -300)")
    reading_at = page.locator("#m3").bounding_box()["y"]
    for gate, words in ((first, "upon " * 20), (second, "upon " * 20 + "a time")):
        gate.set()
        expect(draft).to_have_text("😀 Once " * 60 + words)
        assert abs(page.locator("#m3").bounding_box()["y"] - reading_at) < 2
    third.set()
    finished(page)
    assert abs(page.locator("#m3").bounding_box()["y"] - reading_at) < 2
    assert list(Run.objects.values_list("status", flat=True)) == ["succeeded"] * 3

    send(page, "Go on")
    expect(draft).to_have_text("More")
    follow(page.get_by_label("Previous alternative"))
    follow(page.get_by_role("link", name="another branch"))
    expect(draft).to_have_text("More")
    page.go_back()
    send(page, "Too soon")
    expect(page.locator("#problem")).to_contain_text("still answering")
    button(page, "Stop").click()
    expect(page.locator("#problem, #elsewhere")).to_have_text(["", ""])
    last.set()
    shows(page, "Hello", "One.")
    expect(message_box(page)).to_have_value("Too soon")


def test_a_lost_request_or_response_sends_once_and_leaves_no_error(page, api):
    thread = api.create()
    page.goto(f"/workflows/{thread.id}/")
    problem, everything = page.locator("#problem"), re.compile("/workflows/")

    def lose_the_response(route):
        route.fetch()
        route.abort()

    # Only the response is lost, and the page finds out by itself.
    page.route("**/send/", lose_the_response, times=1)
    send(page, "Say 1")
    shows(page, "Say 1", "1")
    expect(message_box(page)).to_have_value("")
    expect(problem).to_be_empty()

    # The page cannot find out, so the person sends it again.
    page.route(everything, lambda route: route.abort())
    page.route("**/send/", lose_the_response, times=1)
    send(page, "Say 2")
    expect(problem).to_contain_text("cannot be reached")
    eventually(lambda: thread.status == "idle")
    page.route("**/send/", lambda route: route.continue_(), times=1)
    button(page, "Send").click()
    shows(page, "Say 1", "1", "Say 2", "2")
    assert Run.objects.count() == 2
    page.unroute(everything)

    # The server is away, and comes back.
    page.route("**/events/*", lambda route: route.abort())
    page.reload()
    page.route(everything, lambda route: route.abort())
    send(page, "Say 3")
    expect(problem).to_contain_text("cannot be reached")
    page.unroute_all()
    expect(problem).to_be_empty()
    expect(message_box(page)).to_have_value("Say 3")
    assert Run.objects.count() == 2


def end_the_login():
    Session.objects.all().delete()


def test_a_failed_search_an_ended_login_and_an_old_tab_each_have_a_way_on(page, api):
    thread = api.create()
    thread.say("Say apples")
    page.goto(f"/workflows/{thread.id}/")
    search = page.get_by_label("Search every branch")
    search.fill("apples")
    expect(page.locator("#search mark").first).to_be_visible()
    page.route("**/search/*", lambda route: route.fulfill(status=502), times=1)
    search.fill("pears")
    expect(page.locator("#search")).to_have_text("The server answered with error 502.")

    address = page.url
    message_box(page).fill("Say more")
    for act in (lambda: search.fill("plums"), button(page, "Send").click):
        end_the_login()
        with next_page(page):
            act()
        log_in(page)
        expect(page).to_have_url(address)
        expect(message_box(page)).to_have_value("Say more")

    end_the_login()
    newer = page.context.new_page()
    newer.goto("/")
    log_in(newer)
    expect(button(newer, "New chat")).to_be_visible()
    page.locator(".account summary").click()
    follow(button(page, "Log out"))
    expect(button(page, "Log in")).to_be_visible()
    assert "Say more" not in page.evaluate("JSON.stringify(sessionStorage)")
