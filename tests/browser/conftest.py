import os
import shutil

import pytest
from django.db import connections
from playwright.sync_api import expect, sync_playwright

from chat.transcripts.demo import create as create_demo
from tests.support.pages import log_in

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def chromium():
    names = (os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, filter(None, names))), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "Chromium is missing, so the browser tests cannot run"
        )
    with sync_playwright() as playwright, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")  # Playwright keeps an event loop in this thread
        quiet = [
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-quic",
        ]
        yield playwright.chromium.launch(executable_path=path, args=quiet)
        connections.close_all()  # Django opens others under that loop


@pytest.fixture
def open_page(chromium, url, user):
    """Logs in. A script error, a refusal by the content security policy or a foreign request is a fault."""
    problems, contexts = [], []

    def opened(**options):
        contexts.append(chromium.new_context(base_url=url, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda line: "Content Security" in line.text and problems.append(line.location))
        page.on("request", lambda request: request.url.startswith(url) or problems.append(request.url))
        page.goto("/")
        log_in(page)
        expect(page.get_by_role("heading", name="Conversations", exact=True)).to_be_visible()
        return page

    yield opened
    for context in contexts:
        context.close()
    assert problems == []


@pytest.fixture
def page(open_page):
    return open_page()


@pytest.fixture
def demo(api):
    create_demo(api.user)
    return f"/workflows/{api.thread('demo-branches').id}/"
