import logging

import httpx
import pytest
from django.test import Client

from workflows.logs import Formatter
from workflows.models import Workflow


def test_create_rename_and_delete(api):
    thread = api.create(title="One", thread_id="t", agent="planner")
    assert (
        thread.get().items()
        >= {"thread_id": "t", "title": "One", "agent": "planner", "status": "idle"}.items()
    )
    assert api.call("POST", "workflows/", {"thread_id": "t"}, 409)["code"] == "conflict"
    assert (
        api.call("PATCH", thread.path, {"title": "Two", "status": "failed"}).items()
        >= {"title": "Two", "status": "idle"}.items()
    )
    thread.say("Say 1")
    api.call("DELETE", thread.path, status=204)
    assert thread.get(status=404)["code"] == "not_found"


@pytest.mark.parametrize(
    "body",
    [{"agent": "unknown"}, {"thread_id": "t" * 256}, {"title": "\0"}, {"thread_id": "\ud800"}],
    ids=ascii,
)
def test_it_rejects_a_bad_workflow_and_names_the_field(api, body):
    assert api.call("POST", "workflows/", body, 400)["fields"].keys() == body.keys()
    assert not Workflow.objects.exists()


def test_the_list_filters_and_is_most_recently_active_first(api):
    first = api.create(title="100% apples", agent="planner")
    second = api.create(title="Pears")
    first.put("1", None, {})

    def ids(**query):
        return [each["id"] for each in api.get("workflows/", **query)["results"]]

    assert ids() == [first.id, second.id]
    assert (
        ids(search="%")
        == ids(agent="planner")
        == ids(created_before=second.get()["created_at"])
        == [first.id]
    )
    assert ids(search="pear") == ids(created_after=second.get()["created_at"]) == [second.id]
    assert api.client.get("/api/v1/workflows/?status=failed").json()["results"] == []
    last = api.client.get(api.get("workflows/", page_size=1)["next"]).json()
    assert ([each["id"] for each in last["results"]], last["next"]) == ([second.id], None)


@pytest.mark.parametrize("moment", ["2020-01-01T00:00:00+23:45", "0001-01-01T00:00:00+01:00", "yesterday"])
def test_it_rejects_a_moment_that_a_database_cannot_hold(api, moment):
    assert "created_after" in api.get("workflows/", 400, created_after=moment)["fields"]
    assert "cursor" in api.get("workflows/", 400, cursor=f"1:{moment}")["fields"]


def test_a_body_past_the_limit_is_refused_with_or_without_a_length(api, url, settings):
    settings.THREADFOLD_MAX_BODY_BYTES = 1000
    headers = {"Authorization": f"Bearer {api.token}", "Content-Type": "application/json"}
    for content in (b" " * 1001, iter([b" " * 600] * 2)):
        response = httpx.post(f"{url}/api/v1/workflows/", content=content, headers=headers)
        assert (response.status_code, response.json()["code"]) == (413, "too_large")
        assert "1,000 bytes" in response.text


def test_logs_name_the_request_and_the_workflow_and_hold_no_text(api, caplog):
    thread = api.create()
    caplog.handler.setFormatter(Formatter())
    with caplog.at_level(logging.INFO, "threadfold"):
        thread.say("Say private words")
        api.get("workflows/", search="private words")
        request_id = api.client.get(f"/api/v1/{thread.path}").headers["X-Request-ID"]
        try:
            raise ValueError(thread.texts()[0])
        except ValueError:
            logging.getLogger("threadfold").exception("A fault.")
    assert f"request={request_id} workflow={thread.id}" in caplog.text
    assert "private" not in caplog.text
    assert api.token not in caplog.text


def test_failed_logins_lock_out(user):
    client = Client()
    for _ in range(5):
        client.post("/accounts/login/", {"username": "ada", "password": "wrong"})
    assert (
        client.post("/accounts/login/", {"username": "ada", "password": "correct horse"}).status_code == 429
    )
