"""The Import page."""

import html
import json
import re
import threading
from datetime import timedelta
from importlib import import_module
from pathlib import Path

import httpx
import pytest
from django.apps import apps
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from chat import migrations
from chat.models import Upload
from chat.transcripts import uploads
from chat.transcripts.summary import Summary
from tests.support import exports
from workflows.models import Workflow

THREE = [{**exports.chatgpt(), "conversation_id": name} for name in "abc"]


def ids(workflows):
    return "".join(sorted(workflows.values_list("thread_id", flat=True)))


def finish():
    for thread in threading.enumerate():
        if thread.name == uploads.THREAD_NAME:
            thread.join(30)


@pytest.fixture
def send(user, client):
    client.force_login(user)
    yield lambda data: client.post(
        "/imports/", {"file": SimpleUploadedFile("a.json", json.dumps(data).encode())}
    )
    finish()


@pytest.fixture
def paused(monkeypatch):
    """Holds an import before its second conversation."""
    reached, go_on, read = threading.Event(), threading.Event(), uploads.File.__iter__

    def held(file):
        for found in read(file):
            if found.what.thread_id == "b":
                reached.set()
                go_on.wait(30)
            yield found

    monkeypatch.setattr(uploads.File, "__iter__", held)
    yield reached, go_on
    go_on.set()


def test_the_report_has_failures_and_notes_as_text_for_its_owner_alone(send, client, django_user_model):
    address = send([{**exports.chatgpt(), "<b>": "Some words"}, {"messages": [{"role": "<i>\0"}]}]).url
    finish()
    report = client.get(address).text
    assert "Finished with failures" in report
    assert "conversation 2: Message 1 has the role &#x27;&lt;i&gt;" in report
    assert "field “&lt;b&gt;” was left out" in report
    client.force_login(django_user_model.objects.create_user("bob"))
    assert [client.get(address).status_code, client.post(address).status_code] == [404, 404]
    assert "a.json" not in client.get("/imports/").text


def test_progress_and_stopping_go_through_the_database(send, paused, client):
    reached, go_on = paused
    address = send(THREE).url
    assert reached.wait(30)
    assert 'value="33"' in client.get(address).text
    assert "Another import is under way" in send(THREE).text
    client.post(address)
    go_on.set()
    at_the_stop = Upload.objects.get().summary
    finish()
    assert "Upload the file again to add the rest" in client.get(address).text
    stopped = Upload.objects.get()
    assert stopped.summary == at_the_stop
    assert (stopped.summary["imported"], ids(stopped.added), ids(Workflow.objects)) == (1, "a", "a")

    send(THREE)
    finish()
    again = Upload.objects.first()
    assert (again.summary["imported"], ids(again.added), ids(again.conversations)) == (2, "bc", "abc")


def test_a_title_leaves_the_report_with_its_conversation(send, api, django_user_model):
    send([exports.chatgpt("gone")])
    finish()
    summary = Summary(**Upload.objects.get().summary)

    def places(owner_id):
        return [str(place) for _, _, found in summary.notes(owner_id) for place in found]

    assert places(api.user.pk) == ["a.json, line 1, conversation 1 ('Trips')"]
    assert "Trips" not in str(places(django_user_model.objects.create_user("bob").pk))
    api.call("DELETE", api.thread().path, status=204)
    assert places(api.user.pk) == ["a.json, line 1, conversation 1"]
    assert "Trips" not in json.dumps(Upload.objects.get().summary)


def test_the_migration_takes_titles_out_of_stored_reports(user):
    places = ["f, line 1 ('It\\'s (a) \"title\"'), message 2, 'map.png'", 'f, line 2 ("Ada\'s")', "f, a.html"]
    Upload.objects.create(
        owner=user, summary={"note_counts": {"A note.": 3}, "note_places": {"A note.": places}}
    )
    [name] = [path.stem for path in Path(migrations.__path__[0]).glob("*_imports.py")]
    import_module(f"chat.migrations.{name}").remove_titles(apps, None)
    [(_, _, found)] = Summary(**Upload.objects.get().summary).notes(user.pk)
    assert list(map(str, found)) == ["f, line 1, message 2", "f, line 2", "f, a.html"]


def test_an_import_whose_process_ended_is_shown_as_stopped(send, user, client):
    lost = Upload.objects.create(owner=user, name="a.json", reported_at=timezone.now() - timedelta(hours=1))
    assert "stopped before the end" in client.get(f"/imports/{lost.pk}/").text
    assert send(THREE).status_code == 302


def test_only_the_forms_own_address_takes_a_large_body(send, client, url, settings):
    settings.THREADFOLD_MAX_BODY_BYTES, settings.THREADFOLD_MAX_UPLOAD_BYTES = 500, 10_000
    action = html.unescape(re.search(r'action="(/imports/[^"]+)"', client.get("/imports/").text)[1])
    cookies = {name: cookie.value for name, cookie in client.cookies.items()}

    def status(path, data):
        with httpx.Client(cookies=cookies, headers={"X-CSRFToken": cookies["csrftoken"]}) as browser:
            return browser.post(url + path, files={"file": ("a.json", json.dumps(data))}).status_code

    for path in ("/imports/", f"{action}x", action.replace("/imports/", "/accounts/")):
        assert status(path, THREE) == 413
    assert status(action, THREE * 10) == 413
    assert status(action, THREE) == 302
    finish()
    assert Workflow.objects.count() == 3


def test_an_uploaded_conversation_may_have_only_so_many_messages(send, settings):
    settings.THREADFOLD_MAX_NEW_MESSAGES = 3
    send([exports.chatgpt(), exports.claude()])
    finish()
    summary = Upload.objects.get().summary
    assert "conversation 1: It has more than the limit of 3 messages" in summary["failures"][0]
    assert summary["imported"] == 1
