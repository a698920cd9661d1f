import threading

from playwright.sync_api import expect

from tests.support import pausing
from tests.support.pages import button, finished, message_box, send
from tests.support.pausing import DELEGATE, call, done, host


def test_two_subagents_are_approved_and_edited_and_one_answer_is_changed(page, api, settings, monkeypatch):
    thread = host(settings, api, "deep")
    page.goto(f"/workflows/{thread.id}/")
    send(page, DELEGATE)
    waiting = page.get_by_role("region", name="The agent asks for approval")
    expect(waiting).to_have_count(2)
    finished(page)

    may_send, act = threading.Event(), pausing.act
    monkeypatch.setattr(pausing, "act", lambda what: may_send.wait(60) and act(what))
    waiting.filter(has_text="ann").get_by_role("button", name="Approve").click()
    expect(page.get_by_text("Approved send")).to_be_visible()
    expect(waiting.get_by_role("button", name="Approve")).to_be_disabled()  # it would be refused
    may_send.set()
    finished(page)
    waiting.get_by_text("Edit", exact=True).click()
    waiting.get_by_label("to", exact=True).fill("cy")
    page.reload()
    expect(waiting.get_by_label("to", exact=True)).to_have_value("cy")
    expect(waiting.get_by_role("button", name="Approve")).to_be_hidden()
    waiting.get_by_role("button", name="Run with these arguments").click()
    expect(page.get_by_text("Edited send")).to_be_visible()
    finished(page)
    expect(page.get_by_role("button", name="Regenerate")).to_be_visible()
    assert done == ["ann", "cy"]
    first_branch = thread.get("messages/")["head"]

    change = page.locator(".change-answer").first
    change.get_by_text("Change answer").click()
    expect(change.get_by_label("Approve", exact=True)).to_be_checked()
    expect(change.locator("summary")).to_be_focused()
    change.get_by_label("Reject", exact=True).check()
    change.get_by_label("Reason or response").fill("Wrong address")
    page.reload()
    expect(change.get_by_label("Reject", exact=True)).to_be_checked()
    change.get_by_role("button", name="Send decision").click()
    expect(page.get_by_text("Rejected send")).to_be_visible()
    finished(page)
    expect(page.get_by_role("button", name="Regenerate")).to_be_visible()
    expect(page.locator(".answered > summary")).to_have_text(["Edited send", "Rejected send"])
    expect(page.locator(".edit[open]")).to_have_count(0)
    assert done == ["ann", "cy"]

    page.goto(f"/workflows/{thread.id}/?head={first_branch}")
    expect(page.locator(".answered > summary")).to_have_text(["Approved send", "Edited send"])


def test_a_call_is_repeated_only_after_a_question_that_enter_does_not_answer(page, api, settings):
    thread = host(settings, api, "approving")
    thread.say(f"{call('send', to='ann')}\n{call('send', to='bob')}")
    thread.say(resume={"decisions": [{"type": "approve"}, {"type": "reject"}]})
    page.goto(f"/{thread.path}")
    page.get_by_text("Change answer").click()
    page.get_by_label("Approve", exact=True).last.check()
    page.keyboard.press("Enter")
    expect(page.locator("#repeat")).to_be_focused()
    expect(page.locator("#repeat li")).to_have_text(['send { "to": "ann" }'])
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Cancel").click()
    button(page, "Send decisions").click()
    expect(page.locator("#repeat")).to_be_visible()
    assert done == ["ann"]
    button(page, "Yes, do it again").click()
    expect(page.get_by_text("Approved send, Approved send")).to_be_visible()
    finished(page)
    expect(page.locator(".edit[open], #repeat, #unsent:visible")).to_have_count(0)
    assert sorted(done) == ["ann", "ann", "bob"]


def test_typed_text_is_kept_when_another_tab_answers_first(page, api, settings):
    thread = host(settings, api, "twice")
    thread.say("Hi")
    page.goto(f"/{thread.path}")
    page.get_by_label("Your answer", exact=True).fill("A long answer")
    thread.say(resume="first")
    expect(page.locator("#unsent pre")).to_have_text(["A long answer"])
    expect(page.locator(".interrupt.open").get_by_label("Your answer", exact=True)).to_have_value("")


def test_enter_at_a_breakpoint_starts_a_new_turn_and_only_its_button_continues(page, api, settings):
    thread = host(settings, api, "stepwise")
    thread.say("Go")
    page.goto(f"/{thread.path}")
    message_box(page).fill("No, do not")
    message_box(page).press("Enter")
    expect(page.locator(".card")).to_have_count(4)
    finished(page)
    message_box(page).fill("Now")
    button(page, "Send and continue").click()
    expect(page.locator(".card").get_by_text("saw Now")).to_be_visible()
    assert done == ["draft", "draft", "saw Now"]
