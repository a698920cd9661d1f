"""Walks every route in the URL table, so that a new one cannot be forgotten."""

import re

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver

from tests.support.api import Api
from workflows.models import Workflow

PUBLIC = {
    "/accounts/login/",
    "/accounts/logout/",
    "/admin/login/",
    "/admin/logout/",
    "/api/v1/schema/",
    "/api/v1/docs/",
    "/api/v1/",
    "/healthz",
}
METHODS = ("GET", "POST", "PATCH", "PUT", "DELETE")


def routes(patterns, prefix="/"):
    for each in patterns:
        route = prefix + str(each.pattern).lstrip("^").rstrip("$")
        yield from routes(each.url_patterns, route) if isinstance(each, URLResolver) else [route]


@pytest.fixture
def paths(api):
    thread = api.create(thread_id="private thread")
    values = {
        "id": thread.id,
        "object_id": thread.id,
        "run_id": thread.say("Say private words")["run_id"],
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
    for path in set(paths.values()) - PUBLIC:
        for method in METHODS:
            response = client.generic(method, path)
            if path.startswith("/api/"):
                assert (response.status_code, response.json()["code"]) == (401, "not_authenticated"), path
            else:
                assert "/login/" in response.url, path


def test_another_owner_sees_and_changes_nothing(paths, django_user_model):
    other = Api(django_user_model.objects.create_user("bob"))
    for route, path in paths.items():
        other.client.force_login(other.user)
        responses = [other.client.generic(method, path, "{}", "application/json") for method in METHODS]
        assert not any(b"private" in each.getvalue() for each in responses), path
        if "<int:id>" in route:
            assert {each.status_code for each in responses} - {405} == {404}, path
    mine = Workflow.objects.get(thread_id="private thread")
    asked = f'workflowId: "{mine.pk}"'
    query = f"""{{ duoWorkflowWorkflows({asked}) {{ nodes {{ id }} }}
        duoWorkflowBranches({asked}, threadTs: "{mine.newest_ts}") {{ hasMore }} }}"""
    data = other.client.post("/api/graphql", {"query": query}, "application/json").json()["data"]
    assert data == {"duoWorkflowWorkflows": {"nodes": []}, "duoWorkflowBranches": None}


def test_no_method_on_any_route_is_a_server_error(paths, api):
    api.client.force_login(api.user)
    for path in paths.values():
        assert {
            api.client.generic(method, path).status_code < 500 for method in ("OPTIONS", "HEAD", "PUT")
        } == {True}, path


def test_every_write_with_a_login_needs_a_csrf_token(paths, user):
    client = Client(enforce_csrf_checks=True)
    client.force_login(user)
    unchecked = {path for path in paths.values() if client.post(path).status_code != 403}
    assert unchecked == {"/api/v1/", "/api/v1/schema/", "/api/v1/docs/"}  # none of these takes a POST
