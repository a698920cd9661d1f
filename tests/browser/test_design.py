"""What people expect of a chat program: a side bar, Copy, local times, selection, a formatted stream."""

import threading

import pytest
from playwright.sync_api import expect

from tests.support.api import Api, eventually, said
from tests.support.pages import button, finished, follow, send
from workflows.models import Share, Workflow

PHONE = {"width": 360, "height": 700}


@pytest.mark.parametrize("scripts", [True, False], ids=["scripts", "no scripts"])
def test_on_a_phone_the_side_bar_folds_away_and_every_action_shows(open_page, demo, scripts):
    page = open_page(java_script_enabled=scripts, viewport=PHONE)
    page.goto("/imports/")
    expect(button(page, "New chat")).to_be_hidden()
    button(page, "Open the side bar").click()
    follow(page.locator("#recent").get_by_role("link", name="Demo: a weekend away"))
    actions = page.locator("#m3 > .actions .icon-button:visible")
    names = ["Compare", *["Copy"] * scripts, "Edit", "Retry", "Step", "Delete from this message on"]
    expect(actions).to_have_text(names)
    page.locator("#m3").scroll_into_view_if_needed()
    for action in actions.all():
        expect(action).to_have_css("opacity", "1")
        expect(action).to_be_in_viewport(ratio=1)

    follow(page.locator("#m3").get_by_role("link", name="Compare"))
    for side in page.locator(".pair").first.locator(".card").all():
        expect(side).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("secure", [True, False], ids=["HTTPS", "plain HTTP"])
def test_copy_gives_a_messages_own_text(page, api, secure):
    thread = api.create()
    asked, reply = "Two\n  lines *as typed*", "It is **bold**, and $x^2$."
    thread.put("1", None, {"messages": [*said(asked), {"role": "assistant", "content": reply}]})
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"/{thread.path}")
    page.evaluate("window.clipboard = navigator.clipboard")
    if not secure:
        page.evaluate("delete Navigator.prototype.clipboard")
    for card, text in (("#m1", asked), ("#m2", reply)):
        button(page.locator(card), "Copy").click()
        expect(button(page.locator(card), "Copied")).to_be_visible()
        assert page.evaluate("clipboard.readText()") == text


def test_times_are_in_the_readers_zone_also_in_a_message_that_arrives_later(page, api):
    thread = api.create()
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    messages = [{"role": "user", "content": "Hi", "created_at": f"2024-03-0{n}T23:30:00Z"} for n in (1, 2)]
    thread.put("1", None, {"messages": messages[:1]})
    page.goto(f"/{thread.path}")
    thread.put("2", "1", {"messages": messages})
    expect(page.locator(".card time")).to_have_text(["Mar 2, 2024, 8:30 AM", "Mar 3, 2024, 8:30 AM"])


def test_a_reply_is_formatted_as_it_streams_and_does_not_move_when_it_ends(page, api, provider):
    more, end = threading.Event(), threading.Event()
    provider.replies += [["# Plan\n\n" + "- **one** step\n" * 40, more, "\nSo $x^2$.", end]]
    page.goto(f"/{api.create().path}")
    send(page, "Go")
    expect(page.locator("#draft li strong")).to_have_count(40)
    more.set()
    formula = page.locator("#scroller math")
    expect(formula).to_be_in_viewport()
    place = formula.bounding_box()["y"]
    end.set()
    expect(page.locator(".card math")).to_be_visible()
    finished(page)
    assert abs(formula.bounding_box()["y"] - place) < 2


def test_conversations_are_selected_and_deleted_together(page, api):
    for title in ("One", "Two", "Three"):
        api.create(title=title)
    page.goto("/")
    expect(button(page, "Delete selected")).to_be_hidden()
    page.get_by_label("Select all on this page").check()
    page.get_by_label("Select Two").uncheck()
    expect(page.locator("#selected")).to_have_text("2 selected")
    follow(button(page, "Delete selected"))
    follow(button(page, "Delete 2 conversations"))
    assert list(Workflow.objects.values_list("title", flat=True)) == ["Two"]


def test_an_edit_far_up_a_long_chat_is_there_after_a_reload(page, api):
    thread = api.create(agent="chat")
    thread.put("1", None, {"messages": said(*(f"m{n}" for n in range(100)))})
    page.goto(f"/{thread.path}")
    page.get_by_text("Show older messages").click()
    page.locator("#m3 summary").click()
    editor = page.locator("#m3").get_by_label("Edited message")
    editor.fill("A second thought")
    page.reload()
    expect(editor).to_have_value("A second thought")
    expect(editor).to_be_in_viewport()
    button(page, "Cancel").click()
    eventually(lambda: "second thought" not in page.evaluate("JSON.stringify(sessionStorage)"))


def test_a_reader_is_told_when_the_share_ends(page, user, django_user_model):
    owner = Api(django_user_model.objects.create_user("bob"))
    thread = owner.create()
    thread.put("1", None, {"messages": said("Hello")})
    Share.objects.create(owner=owner.user, user=user)
    page.goto(f"/{thread.path}")
    expect(button(page, "Continue a copy")).to_be_visible()
    Share.objects.all().delete()
    thread.put("2", "1", {"messages": said("Hello", "A secret")})
    expect(page.locator("#problem")).to_have_text("This is no longer shared with you.")
    expect(button(page, "Continue a copy")).to_be_hidden()
