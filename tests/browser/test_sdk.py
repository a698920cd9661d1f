"""LangGraph's npm package and its `useStream` hook, on a page of another origin."""

import os
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from chat.models import Run
from tests.chat.sdk.conftest import PROJECTS
from tests.support.api import eventually
from tests.support.server import Server


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    if not shutil.which("npm"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("npm is missing")
    folder = shutil.copytree(
        Path(__file__).with_name("sdk_app"), tmp_path_factory.mktemp("front-end") / "app"
    )
    for command in (
        "npm install --prefer-offline --ignore-scripts --no-audit --no-fund",
        "node_modules/.bin/esbuild app.jsx --bundle --jsx=automatic --outfile=app.js",
    ):
        subprocess.run(command.split(), cwd=folder, check=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as files:
        threading.Thread(target=files.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{files.server_port}"
        files.shutdown()


@pytest.fixture
def front_end(chromium, origin, api, env):
    variables = {**env, "THREADFOLD_PROJECT": str(PROJECTS / "varied"), "THREADFOLD_CORS_ORIGINS": origin}
    with Server(env=variables) as server, chromium.new_context() as profile:
        page, errors = profile.new_page(), []
        page.on("pageerror", errors.append)
        page.goto(f"{origin}/?{urlencode({'server': f'{server.url}/api/langgraph', 'token': api.token})}")
        yield page
    assert errors == []


def press(page, button, text=""):
    page.locator("input").fill(text)
    page.get_by_role("button", name=button).last.click()


def shows(page, *texts, status="ready"):
    expect(page.locator("li p")).to_have_text(texts)
    expect(page.locator("output")).to_have_text(status)


def test_a_front_end_streams_edits_answers_stops_and_rejoins(front_end, api, tmp_path):
    page, first = front_end, ("one", "You said one")
    press(page, "Send", "one")
    shows(page, *first)
    press(page, "Send", "two")
    shows(page, *first, "two", "You said two")

    press(page, "Replace", "three")
    shows(page, *first, "three", "You said three")
    thread = api.thread(page.evaluate("sessionStorage.thread"))
    assert thread.message("three")["alternative_count"] == 1
    press(page, "Other branch")
    shows(page, *first, "two", "You said two")

    press(page, "Send", "Pay")
    shows(page, *first, "two", "You said two", "Pay")
    press(page, "May I pay?", "yes")
    paid = (*first, "two", "You said two", "Pay", "the answer yes", "You said the answer yes")
    shows(page, *paid)
    assert thread.texts() == list(paid)

    page.reload()  # the hook opens the newest fork
    edited = (*first, "three", "You said three")
    shows(page, *edited)
    never = f"wait {tmp_path / 'never'}"
    press(page, "Send", never)
    shows(page, *edited, never, "You said", status="working")
    press(page, "Stop")
    eventually(Run.objects.filter(status="cancelled").exists)

    page.goto(f"{page.url}&resumable")
    shows(page, *edited, never)
    later = f"wait {tmp_path / 'later'}"
    press(page, "Send", later)
    shows(page, *edited, never, later, "You said", status="working")
    page.reload()
    shows(page, *edited, never, later, "You said", status="working")
    (tmp_path / "later").touch()
    shows(page, *edited, never, later, f"You said {later}")

    press(page, "Send", never)
    expect(page.locator("li p").last).to_have_text("You said")
    press(page, "Stop")  # a resumable stream is stopped by a request, and not by closing it
    eventually(lambda: Run.objects.filter(status="cancelled").count() == 2)

    found = page.evaluate("client.threads.search({metadata: {graph_id: 'approval'}, select: ['thread_id']})")
    assert found == [{"thread_id": page.evaluate("sessionStorage.thread")}]
    assert page.evaluate("client.runs.wait(null, 'doubled', {input: {number: 2}})") == {"result": 4}
