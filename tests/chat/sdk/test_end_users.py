"""A project's `auth`: end users, their handlers, and what strangers get from every route."""

import re
from types import SimpleNamespace

import httpx
import pytest
from django.contrib.auth.models import Group
from langgraph.pregel.remote import RemoteGraph
from langgraph_sdk import Auth
from langgraph_sdk.errors import ConflictError, NotFoundError, PermissionDeniedError

from chat.engine import auth
from chat.models import EndUser, Run
from chat.sdk.callers import passes
from chat.sdk.urls import urlpatterns
from tests.chat.sdk.conftest import hosting, said
from tests.support.api import Api
from workflows.models import Workflow

GRAPH = "Field Researcher"
pytestmark = hosting("research")


def test_an_end_user_runs_the_graph_as_themselves(end_user):
    alice = end_user("alice")
    thread = alice.threads.create(metadata={"owner": "bob"})["thread_id"]
    config = {"configurable": {"depth": 5, "langgraph_auth_user": {"identity": "bob"}}}
    assert alice.runs.wait(thread, GRAPH, input=said("hi"), config=config)["report"] == {
        **dict.fromkeys(["owner", "identity", "user_id"], "alice"),
        **{"depth": 5, "permissions": ["delete"], "visits": 1},
    }
    assert alice.runs.list(thread)[0]["metadata"]["checked"] is True
    parts = list(
        alice.runs.stream(thread, GRAPH, input=said("hi"), stream_mode=["debug", "messages", "events"])
    )
    assert "very-secret" not in str([parts, alice.runs.list(thread), alice.threads.get_history(thread)])


def test_the_store_of_a_graph_is_each_users_own(end_user):
    reports = [end_user(name).runs.wait(None, GRAPH, input=said("hi"))["report"] for name in ("a", "a", "b")]
    assert [(each["visits"], each["depth"]) for each in reports] == [(1, 2), (2, 2), (1, 2)]


def test_an_owner_filter_keeps_the_projects_default_assistants(end_user):
    alice, config = end_user("alice"), {"configurable": {"thread_id": "new"}}
    assert [each["graph_id"] for each in alice.assistants.search()] == [GRAPH]
    remote = RemoteGraph(GRAPH, sync_client=alice)
    assert "research" in remote.get_graph().nodes
    remote.invoke(said("hi"), config)
    assert remote.get_state(config).values["report"]["owner"] == "alice"
    with pytest.raises(NotFoundError):
        alice.runs.create("new", "chat", input=said("Say hi"))


def test_handlers_deny_filter_and_rewrite(end_user):
    guest = end_user("guest")
    guest.threads.create(thread_id="t")
    with pytest.raises(PermissionDeniedError):
        guest.threads.delete("t")
    with pytest.raises(PermissionDeniedError, match="locked"):
        guest.store.put_item(["locked"], "k", {})
    guest.store.put_item(["notes"], "k", {})
    assert guest.store.get_item(["notes"], "k")["namespace"] == ["guest", "notes"]
    assert guest.store.list_namespaces() == {"namespaces": [["guest", "notes"]]}

    Workflow.objects.update(metadata={"owner": "nobody"})
    assert guest.threads.search() == []
    with pytest.raises(NotFoundError):
        guest.threads.get_state("t")
    with pytest.raises(ConflictError):
        guest.threads.create(thread_id="t", if_exists="do_nothing")


def test_an_identity_is_never_an_existing_person_and_cannot_log_in(end_user, sdk, user):
    sdk.threads.create()
    assert end_user(user.username).threads.search() == []
    account = EndUser.objects.get(identity=user.username).account
    assert account != user
    assert not account.has_usable_password()
    account.is_active = False
    account.save()
    with pytest.raises(PermissionDeniedError):
        end_user(user.username).threads.search()


def test_a_token_holder_runs_the_graph_under_a_name_of_their_own(sdk, api, thread):
    assert sdk.runs.wait(thread, GRAPH, input=said("hi"))["report"]["identity"] == "threadfold:ada"
    assert api.thread(thread).post("messages/", {"content": "hi"}, 200, wait="true")["status"] == "succeeded"


def test_only_the_readers_group_reads_end_users_conversations(
    end_user, api, user, settings, django_user_model
):
    end_user("alice").runs.wait("t", GRAPH, input=said("hi"), if_not_exists="create")
    path = f"workflows/{Workflow.objects.get().pk}/messages/"
    colleague = Api(django_user_model.objects.create_user("colleague")).create()
    user.groups.add(Group.objects.create(name="support"))
    api.get(path, 404)
    settings.THREADFOLD_END_USER_READERS = "support"
    assert [each["content"] for each in api.get(path)["results"]] == ["hi", "Researched."]
    api.call("POST", path, {"content": "hi"}, 403)
    api.get(colleague.path, 404)
    colleague.api.get(path, 404)


def test_what_an_authenticate_handler_gets_and_gives(sdk_url, monkeypatch):
    seen, own = [], Auth()

    @own.authenticate
    def authenticate(request, headers, path, method, path_params, query_params):
        seen.append((request.headers["x-name"], request.url.path, path, method, path_params, query_params))
        name = headers[b"x-name"].decode()
        return {"text": "a", "object": SimpleNamespace(identity=7), "nobody": None}.get(
            name, {"identity": name, "is_authenticated": False}
        )

    monkeypatch.setattr(auth, "project_auth", lambda: own)
    names = ("text", "object", "nobody", "anonymous")
    statuses = [httpx.get(f"{sdk_url}/threads/t?a=1", headers={"x-name": name}).status_code for name in names]
    assert statuses == [404, 404, 401, 401]
    assert seen[0] == ("text", "/threads/t", "/threads/t", "GET", {"thread_id": "t"}, {"a": "1"})
    assert sorted(EndUser.objects.values_list("identity", flat=True)) == ["7", "a"]


def test_filters(project):
    metadata = {"owner": "a", "team": ["x", "y"]}
    allowed = [
        {},
        {"owner": {"$eq": "a"}},
        {"team": {"$contains": "x"}},
        {"$or": [{"owner": "b"}, {"owner": "a"}]},
    ]
    refused = [{"owner": "b"}, {"team": {"$contains": ["x", "z"]}}, {"owner": {"$ne": "b"}}, {"absent": None}]
    assert [passes(metadata, each) for each in allowed + refused] == [True] * 4 + [False] * 4


@pytest.mark.parametrize("stranger", ["nobody", "a login", "another token", "another end user"])
def test_a_stranger_gets_nothing_from_any_route(end_user, sdk_url, api, client, stranger, monkeypatch):
    alice = end_user("alice")
    assistant = alice.assistants.create(GRAPH, name="private")
    alice.threads.create(thread_id="t", metadata={"topic": "private"})
    list(alice.runs.stream("t", GRAPH, input=said("private"), stream_resumable=True))
    alice.store.put_item(["notes"], "k", {"text": "private"})

    def everything():
        return (
            alice.threads.search(),
            alice.assistants.search(),
            alice.runs.list("t"),
            alice.store.search_items([]),
        )

    before = everything()
    ids = {
        "thread_id": "t",
        "run_id": before[2][0]["run_id"],
        "assistant_id": assistant["assistant_id"],
        "checkpoint_id": alice.threads.get_state("t")["checkpoint"]["checkpoint_id"],
    }
    client.force_login(auth.account_for("alice"), "django.contrib.auth.backends.ModelBackend")
    headers = {
        "nobody": {},
        "a login": {"Cookie": f"sessionid={client.session.session_key}"},
        "another token": {"x-api-key": api.token},
        "another end user": {"Authorization": "Bearer pass-bob"},
    }[stranger]
    item = {"namespace": ["alice", "notes"], "key": "k"}
    bodies = {"store/items": item, "runs": {"assistant_id": GRAPH, "input": said("hi")}}
    with monkeypatch.context() as patch, httpx.Client(base_url=sdk_url, headers=headers) as http:
        patch.setattr(
            "chat.sdk.callers.Caller.authorize", lambda *arguments: {}
        )  # as with no handlers at all
        for pattern in urlpatterns:
            route = str(pattern.pattern)
            path = re.sub(r"<\w+:(\w+)>", lambda match: ids.get(match[1], "x"), route)
            body = next((body for word, body in bodies.items() if word in route), {})
            for method in getattr(pattern.callback, "methods", ["GET"]):
                method = method.replace("ANY", "POST")
                response = http.request(
                    method, path, json=body, params={"namespace": "alice.notes", "key": "k"}
                )
                assert "private" not in response.text, route
                if "Authorization" not in headers and "x-api-key" not in headers:
                    assert response.status_code == (200 if route in ("ok", "info") else 401), route
                elif "_id>" in route:
                    assert response.status_code == 404 or response.json()["code"] == "not_supported", route
    assert everything() == before
    assert Run.objects.filter(workflow__thread_id="t").count() == 1
