import base64
import re
import threading

import pytest
from playwright.sync_api import expect

from tests.support import graphs
from tests.support.api import said
from tests.support.graphs import say
from tests.support.pages import button, finished, follow, log_in, message_box, send, shows

with_and_without_scripts = pytest.mark.parametrize("scripts", [True, False], ids=["scripts", "no scripts"])


@with_and_without_scripts
def test_send_edit_switch_reload_and_go_back(open_page, scripts):
    page = open_page(java_script_enabled=scripts, logged_in=False)
    page.goto("/")
    log_in(page)
    follow(button(page, "New chat"))
    send(page, "Say 1")
    shows(page, "Say 1", "1")
    send(page, "Say 2")
    shows(page, "Say 1", "1", "Say 2", "2")

    page.locator("#m3").get_by_text("Edit", exact=True).click()
    page.locator("#m3").get_by_label("Edited message").fill("Say 3")
    page.locator("#m3").get_by_role("button", name="Send as a new branch").click()
    shows(page, "Say 1", "1", "Say 3", "3")
    expect(page.locator(".switch")).to_contain_text("2 / 2")

    follow(page.get_by_label("Previous alternative"))
    shows(page, "Say 1", "1", "Say 2", "2")
    expect(page).to_have_url(re.compile(r"\?head="))
    page.reload()
    shows(page, "Say 1", "1", "Say 2", "2")
    page.go_back()
    shows(page, "Say 1", "1", "Say 3", "3")
    page.go_forward()
    send(page, "Say 4")
    shows(page, "Say 1", "1", "Say 2", "2", "Say 4", "4")
    button(page, "Regenerate").last.click()
    expect(page.locator("#m6 .switch")).to_contain_text("2 / 2")


@with_and_without_scripts
def test_a_question_is_open_answered_changed_and_ignored(open_page, api, scripts):
    page = open_page(java_script_enabled=scripts)
    page.goto(f"/workflows/{api.create().id}/")
    send(page, "Help me choose between tea and coffee")
    shows(page, "Help me choose between tea and coffee")
    if scripts:
        expect(page.locator("#announcer")).to_have_text("Which would you prefer?")
    button(page, "tea Recommended").press("Enter")
    for _ in range(2):
        shows(page, "Help me choose between tea and coffee", "You chose tea.")
        expect(page.locator(".question.answered .chosen")).to_contain_text("tea")
        expect(button(page, "coffee")).to_be_hidden()
        page.reload()

    page.get_by_text("Change answer").click()
    button(page, "coffee").click()
    shows(page, "Help me choose between tea and coffee", "You chose coffee.")
    expect(page.locator(".question .switch")).to_contain_text("2 / 2")

    send(page, "Help me choose")
    expect(page.locator(".question.open")).to_be_visible()
    finished(page)
    send(page, "Say neither")
    expect(page.locator(".question.ignored button").first).to_be_disabled()


def test_a_double_click_answers_once(page, api):
    thread = api.create()
    thread.say("Help me choose between tea and coffee")
    page.goto(f"/workflows/{thread.id}/")
    button(page, "coffee").dblclick()
    shows(page, "Help me choose between tea and coffee", "You chose coffee.")
    assert len(thread.get("tree/")["nodes"]) == 4


def test_a_reply_streams_and_can_be_stopped_and_a_failure_retried(page, api, provider):
    provider.replies += [["Once upon", hold := threading.Event()], 400, ["The end."]]
    page.goto(f"/workflows/{api.create().id}/")
    box = message_box(page)
    box.fill("A story")
    box.press("Enter")
    expect(page.locator("#draft")).to_have_text("Once upon")
    box.fill("typed meanwhile")
    button(page, "Stop").click()
    expect(page.get_by_text("You stopped this answer.")).to_be_visible()
    hold.set()
    button(page, "Try again").click()
    expect(page.locator("#tail .problem")).to_contain_text("HTTP 400")
    button(page, "Try again").click()
    shows(page, "A story", "The end.")
    expect(box).to_have_value("typed meanwhile")


def test_files_are_chosen_pasted_dropped_removed_and_limited(page, api):
    thread = api.create()
    page.goto(f"/workflows/{thread.id}/")
    picker, attached = page.get_by_label("Attach files"), page.locator("#attached li")
    for name, data in (("notes.txt", b"milk"), ("wrong.txt", b"no"), ("huge.txt", bytes(10 * 2**20))):
        picker.set_input_files({"name": name, "mimeType": "text/plain", "buffer": data})
    expect(page.locator("#problem")).to_have_text(
        "Not attached: huge.txt. Attach up to 10 files, 10 MiB in all."
    )
    button(page, "Remove wrong.txt").click()
    paste = """(box, bytes) => {
        const clipboardData = new DataTransfer();
        clipboardData.items.add(new File([new Uint8Array(bytes)], "dot.gif", { type: "image/gif" }));
        box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true }));
    }"""
    dot = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
    message_box(page).evaluate(paste, list(dot))
    drop = """box => ["dragover", "drop"].map((type) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File(["eggs"], "list.txt", { type: "text/plain" }));
        const event = new DragEvent(type, { dataTransfer, bubbles: true, cancelable: true });
        box.dispatchEvent(event);
        return event.defaultPrevented;
    })"""
    assert message_box(page).evaluate(drop) == [True, True]  # or the browser would open the file
    expect(attached).to_contain_text(["notes.txt", "dot.gif", "list.txt"])

    send(page, "Say thanks\nand more")
    expect(page.locator("#m1 img")).to_have_js_property("naturalWidth", 1)
    expect(attached).to_have_count(0)
    expect(message_box(page)).to_have_value("")
    kinds = [part["type"] for part in thread.messages()[0]["parts"]]
    assert kinds == ["text", "text-plain", "image", "text-plain"]


def test_an_outside_agent_appears_and_a_hidden_tab_closes_its_stream(page, api, saver):
    from_page = api.create(thread_id="t", agent="chat").id
    page.goto(f"/workflows/{from_page}/")
    say(graphs.echo.compile(saver), "Say 1")
    shows(page, "Say 1", "1")
    expect(page.locator("#tree .node")).to_have_count(2)

    hide = """hidden => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    with page.expect_event("requestfailed", lambda request: "/events/" in request.url):
        page.evaluate(hide, True)
    say(graphs.echo.compile(saver), "Say 2")
    page.evaluate(hide, False)
    shows(page, "Say 1", "1", "Say 2", "2")


def test_a_long_conversation_opens_on_its_end_and_loads_older_messages(page, api):
    thread = api.create(agent="chat")
    thread.put(
        "1e000000-0000-6000-8000-000000000000", None, {"messages": said(*(f"m{n}" for n in range(5000)))}
    )
    page.goto(f"/workflows/{thread.id}/")
    expect(page.locator("#m5000")).to_be_in_viewport()
    expect(page.locator(".card")).to_have_count(60)
    page.get_by_text("Show older messages").press("Enter")
    expect(page.locator(".card")).to_have_count(120)
    expect(page.locator("#m4940")).to_be_focused()
    expect(page.locator("#m4941")).to_be_in_viewport()
    send(page, "Say more")
    expect(page.locator(".card")).to_have_count(122)
    expect(page.locator("#m5002")).to_be_in_viewport()
    # Cards that are no longer drawn again still act on the branch as it is now.
    finished(page)
    expect(page.locator("#m4881 [name=head]").first).to_have_value(thread.get("messages/")["head"])
    page.get_by_text("Show older messages").click()  # a link from before the last turn
    expect(page.locator("#m4821 [name=head]").first).to_have_value(thread.get("messages/")["head"])
    page.goto(f"/workflows/{thread.id}/?at=2000#m2000")
    expect(page.locator("#m2000")).to_be_in_viewport()
