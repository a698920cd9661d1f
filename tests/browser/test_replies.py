"""The ways to answer a question, and a reply that is stopped."""

import threading

import pytest
from playwright.sync_api import expect

from tests.support.pages import button, finished
from tests.support.providers import End


@pytest.mark.parametrize("scripts", [True, False], ids=["scripts", "no scripts"])
def test_a_question_is_skipped_then_given_several_options_then_own_words(open_page, api, scripts):
    thread = api.create()
    thread.say("Help me choose several: milk, sugar, lemon")
    page = open_page(java_script_enabled=scripts)
    page.goto(f"/workflows/{thread.id}/")
    button(page, "Confirm choices").click()
    expect(page.locator("#problem")).to_contain_text("Choose an option")

    if scripts:
        page.get_by_label("milk").check()
        page.keyboard.press("Escape")
        page.reload()
        expect(page.get_by_label("milk")).to_be_checked()
        page.get_by_label("milk").uncheck()
        page.get_by_text("Options", exact=True).click()
        page.keyboard.press("Escape")  # closes the menu
        page.get_by_label("Message", exact=True).fill("half a thought")
        page.keyboard.press("Escape")
        page.get_by_label("Message", exact=True).fill("")
        assert thread.status == "input_required"
        page.keyboard.press("Escape")
    else:
        button(page, "Skip").click()
    expect(page.locator(".question.skipped .chosen")).to_have_text("Skipped")
    expect(page.locator(".card").last).to_contain_text("You left it to me")
    expect(page.locator(".card.user")).to_have_count(1)
    finished(page)

    page.get_by_text("Change answer").click()
    page.get_by_label("milk").check()
    page.get_by_label("lemon").check()
    button(page, "Confirm choices").click()
    expect(page.locator(".card").last).to_contain_text("You chose milk, lemon.")
    finished(page)

    page.get_by_text("Change answer").click()
    expect(page.get_by_label("lemon")).to_be_checked()
    page.get_by_label("In your own words").fill("Just *honey*")
    button(page, "Answer").click()
    expect(page.locator(".question.answered .chosen")).to_contain_text("Just *honey*")
    expect(page.locator(".question .switch")).to_contain_text("3 / 3")


def test_a_stopped_regenerate_keeps_its_text_and_can_be_tried_again(page, api, provider):
    provider.replies += [["Half", End.LENGTH], ["So **far**", hold := threading.Event()], ["Whole."]]
    thread = api.create()
    thread.say("hi")
    page.goto(f"/workflows/{thread.id}/")
    expect(page.get_by_role("note")).to_contain_text("length limit")
    button(page, "Regenerate").click()
    expect(page.locator("#draft strong")).to_have_text("far")
    page.reload()
    expect(page.locator("#draft strong")).to_have_text("far")
    button(page, "Stop").click()
    expect(page.get_by_label("Unfinished reply")).to_have_text("So far")
    hold.set()
    button(page, "Try again").click()
    expect(page.locator(".card").last).to_contain_text("Whole.")
    expect(page.get_by_label("Unfinished reply")).to_have_count(0)
