import threading

from playwright.sync_api import expect

from tests.support import pausing
from tests.support.pages import finished, send
from tests.support.pausing import DELEGATE, done, host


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
    change.get_by_text("Reject", exact=True).click()
    change.get_by_label("Reason (optional)").fill("Wrong address")
    change.get_by_role("button", name="Reject this call").click()
    expect(page.get_by_text("Rejected send")).to_be_visible()
    finished(page)
    expect(page.get_by_role("button", name="Regenerate")).to_be_visible()
    expect(page.locator(".answered > summary")).to_have_text(["Edited send", "Rejected send"])
    expect(page.locator(".edit[open]")).to_have_count(0)
    assert done == ["ann", "cy"]

    page.goto(f"/workflows/{thread.id}/?head={first_branch}")
    expect(page.locator(".answered > summary")).to_have_text(["Approved send", "Edited send"])
