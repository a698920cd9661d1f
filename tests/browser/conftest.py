import os
import shutil

import pytest
from django.db import connections
from django.test import Client
from playwright.sync_api import expect, sync_playwright

from chat.transcripts.demo import create as create_demo

_PATIENCE_MS = 60_000  # only a failure waits this long, so it can allow for a busy machine
expect.set_options(timeout=_PATIENCE_MS)


@pytest.fixture(scope="package")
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


@pytest.fixture(scope="package")
def profiles(chromium, running_server):
    """By whether scripts run. Tests share them, so that static files are fetched and compiled once."""
    return {
        scripts: chromium.new_context(base_url=running_server, java_script_enabled=scripts)
        for scripts in (True, False)
    }


def _is_fault(line):
    """Many tests make a request fail, which the browser logs as well."""
    return line.type == "error" and not line.text.startswith(
        ("Failed to load resource", "htmx:", "Response Status")
    )


@pytest.fixture
def open_page(profiles, url, user):
    """A blank tab. Errors in its scripts or its console, and requests to other hosts, are faults."""
    problems = []

    def opened(*, java_script_enabled=True, logged_in=True, viewport=None):
        profile = profiles[java_script_enabled]
        if logged_in:
            client = Client()
            client.force_login(user, "django.contrib.auth.backends.ModelBackend")
            profile.add_cookies([{"name": "sessionid", "value": client.session.session_key, "url": url}])
        profile.set_default_timeout(_PATIENCE_MS)
        page = profile.new_page()
        if viewport:
            page.set_viewport_size(viewport)
        page.on("pageerror", problems.append)
        page.on("console", lambda line: _is_fault(line) and problems.append((line.text, line.location)))
        page.on("request", lambda request: request.url.startswith(url) or problems.append(request.url))
        return page

    yield opened
    for profile in profiles.values():
        for page in profile.pages:
            page.close()
        profile.clear_cookies()
        profile.clear_permissions()
    assert problems == []


@pytest.fixture
def page(open_page):
    return open_page()


@pytest.fixture
def demo(api):
    create_demo(api.user)
    return f"/workflows/{api.thread('demo-branches').id}/"
