"""Walks every route in the URL table, so that a new one cannot be forgotten."""

import re
from base64 import b64encode

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver

from tests.support.api import Api
from workflows.models import Share, Workflow

SDK = "/api/langgraph/"
PUBLIC_IN_SDK = {f"{SDK}ok", f"{SDK}info"}
PUBLIC = {
    "/accounts/login/",
    "/accounts/logout/",
    "/admin/login/",
    "/admin/logout/",
    "/api/v1/schema/",
    "/api/v1/docs/",
    "/api/v1/",
    "/healthz",
    "/metrics",  # it has a token of its own
}
METHODS = ("GET", "POST", "PATCH", "PUT", "DELETE")
# What a reader may POST. Each leaves the workflow as it is.
OPEN_TO_READERS = {"/workflows/<int:id>/copy/", "/workflows/<int:id>/format/"}
UNDER_A_WORKFLOW = "workflows/<int:id>/"
ATTACHMENT = "/api/v1/workflows/<int:id>/attachments/<str:key>/<str:name>/"


def routes(patterns, prefix="/"):
    for each in patterns:
        route = prefix + str(each.pattern).lstrip("^").rstrip("$")
        yield from routes(each.url_patterns, route) if isinstance(each, URLResolver) else [route]


@pytest.fixture
def paths(api):
    thread = api.create(thread_id="private thread")
    file = {"type": "file", "mime_type": "text/plain", "base64": b64encode(b"private file").decode()}
    run_id = thread.say([{"type": "text", "text": "Say private words"}, file])["run_id"]
    *_, key, name, _ = thread.messages()[0]["parts"][-1]["url"].split("/")
    values = {
        "id": thread.id,
        "object_id": thread.id,
        "run_id": run_id,
        "key": key,
        "name": name,
        "operation": "get",
    }

    def fill(match):
        return str(values.get(match[1] or match[2], 1))

    before = thread.get(), thread.get("checkpoints/")
    yield {
        route: re.sub(r"\(\?P<(\w+)>[^)]*\)|<(?:\w+:)?(\w+)>", fill, route)
        for route in routes(get_resolver().url_patterns)
    }
    assert (thread.get(), thread.get("checkpoints/")) == before


def test_a_stranger_reaches_only_the_public_routes(paths, client):
    assert len(paths) > 50
    for path in set(paths.values()) - PUBLIC - PUBLIC_IN_SDK:
        for method in METHODS:
            response = client.generic(method, path)
            if path.startswith(SDK):
                assert response.status_code == 401, path
            elif path.startswith("/api/"):
                assert (response.status_code, response.json()["code"]) == (401, "not_authenticated"), path
            else:
                assert "/login/" in response.url, path


def test_a_browser_without_a_login_is_sent_from_an_attachment_to_log_in(paths, client):
    response = client.get(paths[ATTACHMENT], headers={"Accept": "text/html,*/*"})
    assert response.url == f"/accounts/login/?next={paths['/workflows/<int:id>/']}"


@pytest.fixture
def other(django_user_model):
    return Api(django_user_model.objects.create_user("bob"))


def graphql(api):
    mine = Workflow.objects.get(thread_id="private thread")
    asked = f'workflowId: "{mine.pk}"'
    query = f"""{{ duoWorkflowWorkflows({asked}) {{ nodes {{ threadId }} }}
        duoWorkflowBranches({asked}, threadTs: "{mine.newest_ts}") {{ hasMore }} }}"""
    return api.client.post("/api/graphql", {"query": query}, "application/json").json()["data"]


def test_a_reader_sees_what_the_owner_does_and_changes_nothing(paths, api, other):
    api.call("POST", "shares/", {"user": "bob"}, 201)
    api.client.force_login(api.user)
    other.client.force_login(other.user)
    for route, path in paths.items():
        if UNDER_A_WORKFLOW not in route:
            continue
        changes = {other.client.generic(method, path).status_code for method in METHODS[1:]}
        assert changes <= {403, 405} or route in OPEN_TO_READERS, path
        read = other.client.get(path)
        is_form_to_change = 403 in changes and not path.startswith("/api/")
        assert read.status_code in (403 if is_form_to_change else None, api.client.get(path).status_code), (
            path
        )
        if not read.streaming:
            forms = re.findall(r'<form[^>]* method="post"[^>]*>', read.text)
            assert [each for each in forms if not re.search("/(logout|copy|new)/", each)] == [], path
    assert "private words" in other.client.get(paths["/workflows/<int:id>/"]).text
    assert other.client.get(paths[ATTACHMENT]).getvalue() == b"private file"
    assert graphql(other) == graphql(api)
    assert graphql(other)["duoWorkflowWorkflows"]["nodes"] == [{"threadId": "private thread"}]
    assert other.call("DELETE", f"shares/{Share.objects.get().pk}/", status=404)["code"] == "not_found"


@pytest.mark.parametrize("was_a_reader", [False, True], ids=["another owner", "a former reader"])
def test_anyone_else_sees_and_changes_nothing(paths, api, other, was_a_reader):
    if was_a_reader:
        share = api.call("POST", "shares/", {"user": "bob"}, 201)
        other.client.force_login(other.user)
        assert "private words" in other.client.get(paths["/workflows/<int:id>/"]).text
        api.call("DELETE", f"shares/{share['id']}/", status=204)
    assert other.get("workflows/", shared="true", q="private")["results"] == []
    for route, path in paths.items():
        other.client.force_login(other.user)
        responses = [other.client.generic(method, path, "{}", "application/json") for method in METHODS]
        assert not any(b"private" in each.getvalue() for each in responses), path
        if UNDER_A_WORKFLOW in route:
            assert {each.status_code for each in responses} - {405} == {404}, path
    assert graphql(other) == {"duoWorkflowWorkflows": {"nodes": []}, "duoWorkflowBranches": None}


def test_ones_own_workflow_is_no_way_to_anothers_runs_files_or_checkpoints(paths, other):
    private, own = Workflow.objects.get(), other.create()
    own.say("Say hello")
    other.client.force_login(other.user)
    checkpoint = dict.fromkeys(("head", "thread_ts", "a", "b", "start"), private.newest_ts)
    run = {"run": private.runs.get().pk}
    for route, path in paths.items():
        if UNDER_A_WORKFLOW not in route or "/events/" in route:
            continue
        path = path.replace(f"workflows/{private.pk}/", f"workflows/{own.id}/")
        for query in (checkpoint, run, {"at": private.newest_ts}):
            assert b"private" not in other.client.get(path, query).getvalue(), (path, query)
        if "<uuid:run_id>" in route or route == ATTACHMENT:
            assert {other.client.generic(method, path).status_code for method in METHODS} == {404, 405}, path


def test_no_method_on_any_route_is_a_server_error(paths, api):
    api.client.force_login(api.user)
    for path in paths.values():
        assert {
            api.client.generic(method, path).status_code < 500 for method in ("OPTIONS", "HEAD", "PUT")
        } == {True}, path


def test_every_write_with_a_login_needs_a_csrf_token(paths, user):
    client = Client(enforce_csrf_checks=True)
    client.force_login(user)
    client.get("/")  # for the cookie, without which the token is not even looked for
    statuses = {path: client.post(path, "{}", "application/json").status_code for path in paths.values()}
    in_sdk = {path for path in statuses if path.startswith(SDK)} - PUBLIC_IN_SDK
    assert {statuses[path] for path in in_sdk} == {401}  # a login is worth nothing there
    unchecked = {path for path, status in statuses.items() if status != 403} - in_sdk
    assert unchecked == {"/api/v1/", "/api/v1/schema/", "/api/v1/docs/"}  # none of these takes a POST
