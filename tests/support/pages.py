"""What a person does and sees on a conversation's page.

A test is faster than a person, so it must wait for two things that Playwright does not: a new page's scripts
(`next_page`, `follow`) and the end of a run (`finished`, `shows`).
"""

import re
from contextlib import contextmanager

from playwright.sync_api import expect


def main_of(response):
    """A page's HTML without the side bar, which names other conversations."""
    return response.text.partition("<main")[2]


def words_of(response):
    """The text that a page shows."""
    return " ".join(re.sub(r"<[^>]*>", " ", main_of(response)).split())


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def message_box(page):
    return page.get_by_label("Message", exact=True)


def next_page(page):
    """Put it around whatever leads to another page. It waits until that page's scripts have started."""
    return page.expect_event("load")


def follow(link):
    """Click a link or a button that leads to another page."""
    with next_page(link.page):
        link.click()


@contextmanager
def held(page, pattern):
    """Requests for these addresses reach the server only once the block has ended."""
    waiting, holding = [], True
    page.route(pattern, lambda route: waiting.append(route) if holding else route.continue_())
    yield
    holding = False
    for route in waiting:
        route.continue_()


def send(page, text):
    message_box(page).fill(text)
    button(page, "Send").click()


def finished(page):
    """The agent has finished. Its words and questions show before that, but it takes no answer yet.

    First wait for a sign of the turn, or this may see the page from before it.
    """
    expect(button(page, "Send")).to_be_enabled()


def shows(page, *texts):
    """These messages are on the page, and the agent has finished."""
    expect(page.locator(".card > .text")).to_have_text(list(texts))
    finished(page)


def log_in(page):
    page.get_by_label("Username").fill("ada")
    page.get_by_label("Password").fill("correct horse")
    follow(button(page, "Log in"))
