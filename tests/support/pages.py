"""What a person does and sees on a conversation's page."""

from playwright.sync_api import expect


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def message_box(page):
    return page.get_by_label("Message", exact=True)


def send(page, text):
    message_box(page).fill(text)
    button(page, "Send").click()


def shows(page, *texts):
    """These messages are on the page, and the agent has finished."""
    expect(page.locator(".card > .text")).to_have_text(list(texts))
    expect(button(page, "Send")).to_be_enabled()


def log_in(page):
    page.get_by_label("Username").fill("ada")
    page.get_by_label("Password").fill("correct horse")
    button(page, "Log in").click()
