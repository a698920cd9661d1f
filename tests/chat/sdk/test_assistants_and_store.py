"""Assistants, the store's routes, and what is refused."""

import uuid

import httpx
import pytest
from langgraph_sdk.errors import ConflictError, NotFoundError

from chat.models import Assistant
from workflows.models import Workflow

pytestmark = pytest.mark.postgres


def test_each_graph_has_a_default_assistant(sdk):
    [echo] = sdk.assistants.search(graph_id="echo")
    assert echo["assistant_id"] == str(uuid.uuid5(uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8"), "echo"))
    assert echo["description"] == "Repeats the last message."
    assert sdk.assistants.get("echo") == sdk.assistants.get(echo["assistant_id"]) == echo
    assert sdk.assistants.search(limit=1) == [echo]  # a front end often takes the first
    assert {edge["source"] for edge in sdk.assistants.get_graph("nested", xray=True)["edges"]} > {"inner:ask"}
    assert list(sdk.assistants.get_subgraphs("nested")) == ["inner"]
    assert list(sdk.assistants.get_schemas("made")["state_schema"]["properties"]) == ["log"]
    with pytest.raises(ConflictError):
        sdk.assistants.delete("echo")


def test_a_saved_assistant(sdk):
    made = sdk.assistants.create(
        "echo", name="Dry", context={"tone": "dry", "api_key": "k"}, metadata={"a": 1}
    )
    key = made["assistant_id"]
    assert made["context"] == made["config"]["configurable"] == {"tone": "dry"}
    with pytest.raises(ConflictError):
        sdk.assistants.create("echo", assistant_id=key)
    assert sdk.assistants.create("echo", assistant_id=key, if_exists="do_nothing") == made

    changed = sdk.assistants.update(key, config={"configurable": {"tone": "wet"}}, metadata={"b": 2})
    assert (changed["version"], changed["name"], changed["metadata"]) == (2, "Dry", {"a": 1, "b": 2})
    assert Assistant.objects.get().context == {"tone": "wet", "api_key": "k"}
    assert sdk.assistants.search(metadata={"b": 2}) == sdk.assistants.search(name="dry") == [changed]
    assert sdk.assistants.count(graph_id="echo") == 2
    sdk.assistants.delete(key)
    with pytest.raises(NotFoundError):
        sdk.assistants.get(key)


def test_the_number_of_assistants_is_limited(http, user):
    Assistant.objects.bulk_create(Assistant(owner=user, graph_id="echo") for _ in range(1000))
    assert "at most 1,000" in http.post("/assistants", json={"graph_id": "echo"}).json()["detail"]


def test_the_store(sdk):
    for key, size in (("a", 1), ("b", 2)):
        sdk.store.put_item(["notes", key], key, {"size": size})
    assert sdk.store.get_item(["notes", "a"], "a")["value"] == {"size": 1}
    assert [
        each["key"] for each in sdk.store.search_items(["notes"], filter={"size": {"$gt": 1}})["items"]
    ] == ["b"]
    assert sdk.store.list_namespaces(suffix=["b"]) == {"namespaces": [["notes", "b"]]}
    assert sdk.store.list_namespaces(max_depth=1) == {"namespaces": [["notes"]]}
    sdk.store.delete_item(["notes", "a"], "a")
    assert sdk.store.get_item(["notes", "a"], "a") is None


def test_ok_and_info_need_no_token(sdk_url):
    assert httpx.get(f"{sdk_url}/ok").json() == {"ok": True}
    assert httpx.get(f"{sdk_url}/info").json()["flags"]["crons"] is False


def run(**fields):
    return {"assistant_id": "echo", "if_not_exists": "create", "input": {"messages": []}, **fields}


REFUSALS = [
    ("POST /runs/crons", {}, 400, "crons"),
    ("POST /threads/t/runs/crons", {}, 400, "crons"),
    ("POST /threads/t/commands", {}, 400, "/commands"),
    ("POST /threads/t/stream/events", {}, 400, "/commands"),
    ("POST /assistants/echo/versions", {}, 400, "versions"),
    ("POST /no/such/route", {}, 404, "/no/such/route"),
    ("PUT /threads", {}, 405, "POST"),
    ("POST /threads/t/runs", run(webhook="/done"), 400, "webhook"),
    ("POST /threads/t/runs", run(multitask_strategy="rollback"), 400, "rollback"),
    (f"POST /threads/t/runs/{uuid.UUID(int=1)}/cancel?action=rollback", {}, 400, "rollback"),
    ("POST /threads/t/runs", run(after_seconds=5), 400, "after_seconds"),
    ("POST /threads/t/runs", run(stream_mode="lifecycle"), 422, "stream_mode"),
    ("POST /threads/t/runs", run(context={"a": 1}, config={"configurable": {"b": 1}}), 400, "both"),
    ("POST /threads/t/runs", run(command={"resume": 1}), 400, "both"),
    ("POST /threads/t/runs", run(checkpoint_id="nowhere"), 404, "nowhere"),
    ("POST /threads/t/runs", run(interrupt_before=["nowhere"]), 400, "nowhere"),
    ("POST /threads/t/runs", run(config={"configurable": []}), 422, "configurable"),
    ("POST /threads/t/runs", [], 422, "body"),
    ("POST /threads", {"ttl": {"ttl": 5}}, 400, "ttl"),
    ("POST /threads", {"thread_id": "a/b"}, 400, "slash"),
    ("POST /threads", {"thread_id": "x" * 256}, 400, "limit"),
    ("POST /threads", {"metadata": {"a": "\0"}}, 400, "NUL"),
    ("GET /threads/%00", None, 400, "NUL"),
    ("POST /threads/search", {"limit": 1001}, 422, "limit"),
    ("POST /threads/search", {"ids": ["\0"]}, 400, "NUL"),
    ("POST /assistants", {"graph_id": "nothing"}, 404, "echo"),
    ("POST /assistants", {"graph_id": "echo", "context": {"a": "\0"}}, 400, "NUL"),
    ("POST /assistants", {"graph_id": "echo", "context": {"a": "x" * 300_000}}, 400, "limit"),
    ("PUT /store/items", {"namespace": ["a"], "key": "k", "value": {}, "ttl": 5}, 400, "ttl"),
    ("PUT /store/items", {"namespace": [], "key": "k", "value": {}}, 400, "Namespace"),
]


def test_a_refusal_names_its_cause_and_stores_nothing(http):
    for request, body, status, word in REFUSALS:
        response = http.request(*request.split(), json=body)
        assert (response.status_code, word in response.json()["detail"]) == (status, True), (
            request,
            response.text,
        )
        assert not Workflow.objects.exists(), request
