import re
from typing import Any, TypedDict

import pytest
from django.contrib.auth.models import Permission
from django.db import connection
from django.template.defaultfilters import filesizeformat
from django.test.utils import CaptureQueriesContext
from langgraph.graph import START, StateGraph

from chat.transcripts.demo import failed_run
from checkpoints.inspector.sizes import storage
from checkpoints.models import (
    ArchivePart,
    CheckpointBlob,
    CheckpointHeader,
    CheckpointWrite,
    LegacyCheckpoint,
)
from checkpoints.packing.packing import pack
from tests.support.api import command, said, set_flag
from tests.support.graphs import T, delta_echo, say
from workflows.flags import Flag
from workflows.models import Workflow

MODELS = (CheckpointHeader, CheckpointBlob, CheckpointWrite, LegacyCheckpoint)


def page(row, view="change"):
    return f"/admin/{row._meta.app_label}/{row._meta.model_name}/{row.pk}/{view}/"


def listing(model):
    return f"/admin/{model._meta.app_label}/{model._meta.model_name}/"


@pytest.fixture
def thread(api):
    thread = api.create(thread_id='the "thread" \\1')
    thread.put("first", None, {"messages": said("a"), "dropped": "old value", "files": {"a": [1], "b": 1}})
    thread.put(
        "second", "first", {"messages": said("a", "<b>"), "files": {"a": [1, 2]}}, metadata={"step": 7}
    )
    thread.put("other", "first", {"messages": said("x", "a")[1:] + said("a")})
    api.create().say("Say 1")
    command("convert", "--to", "legacy")
    return thread


def test_a_header_explains_its_state(thread, admin_client):
    text = admin_client.get(page(CheckpointHeader.objects.get(thread_ts="second"))).text
    for expected in (
        ">first</a>",
        "<code>messages[1]</code>",
        "<code>dropped</code>",
        "Checkpoint id:",
        "Namespace:",
        "shortens its list of messages",
        "old value",
        "&lt;b&gt;",
        "&quot;step&quot;: 7",
    ):
        assert expected in text
    assert ">other</a>" in admin_client.get(page(CheckpointHeader.objects.get(thread_ts="first"))).text


def test_every_row_has_a_page_that_changes_nothing(thread, admin_client):
    for model in MODELS:
        for row in model.objects.all():
            assert admin_client.get(page(row)).status_code == 200
        assert (
            admin_client.post(page(row)).status_code
            == admin_client.post(page(row, "delete")).status_code
            == 403
        )


@pytest.mark.parametrize("term", ["second", 'the "thread" \\1', "ada"])
def test_it_searches_by_checkpoint_thread_and_owner(thread, admin_client, term):
    for model in (Workflow, CheckpointHeader, CheckpointBlob):
        assert admin_client.get(listing(model), {"q": term}).context["cl"].result_count > 0
        assert admin_client.get(listing(model), {"q": "nothing"}).context["cl"].result_count == 0


def test_checkpoint_data_needs_the_view_permission(thread, permissions, client, django_user_model):
    staff = django_user_model.objects.create_user("staff", is_staff=True)
    staff.user_permissions.add(Permission.objects.get(codename="view_workflow"))
    client.force_login(staff)
    workflow = Workflow.objects.get(pk=thread.id)
    text = client.get(page(workflow)).text
    assert ">second</a>" not in text
    assert "Can view checkpoint header" in text
    assert "Can view checkpoint header" in client.get("/admin/").text
    assert {client.get(page(model.objects.first())).status_code for model in MODELS} == {403}
    staff.user_permissions.add(Permission.objects.get(codename="view_checkpointheader"))
    assert ">second</a>" in client.get(page(workflow)).text


def test_no_list_makes_a_query_for_each_row_or_loads_a_blob(thread, api, admin_client):
    workflow = Workflow.objects.get(pk=thread.id)
    paths = [
        *map(listing, (Workflow, *MODELS)),
        "/admin/chat/run/",
        page(workflow, "delete"),
        page(api.user, "delete"),
    ]

    def queries():
        with CaptureQueriesContext(connection) as made:
            assert {admin_client.get(path).status_code for path in paths} == {200}
        return [each["sql"] for each in made]

    queries()
    few = queries()
    for n in range(10):
        thread.put(str(n), "first", {"messages": said("a", str(n))})
        api.create().put("1", None, {"x": 1})
    assert len(queries()) == len(few)
    assert not [sql for sql in few if '."data"' in sql.replace('."data")', "")]


def test_the_verify_action_names_damage_and_a_workflow_can_be_deleted(thread, admin_client):
    def act(action, **more):
        return admin_client.post(
            listing(Workflow), {"action": action, "_selected_action": thread.id, **more}, follow=True
        ).text

    assert "Every checkpoint can be read" in act("verify_checkpoints")
    CheckpointBlob.objects.filter(header__thread_ts="second").update(data=b"damaged")
    assert "second cannot be read" in act("verify_checkpoints")
    act("delete_selected", post="yes")
    assert not CheckpointHeader.objects.filter(thread_ts="first").exists()


def test_each_flag_has_a_sentence(user, admin_client):
    assert admin_client.get("/admin/waffle/flag/").text.count("only where legacy checkpoints exist") == 5


def cells(client, workflow_id):
    """The text of each row of a workflow's tree."""
    table = client.get(f"/admin/workflows/workflow/{workflow_id}/change/").text.split('id="checkpoints"')[1]
    return [" ".join(re.sub("<[^>]*>", " ", row).split()) for row in re.findall("<tr.*?</tr>", table, re.S)]


@pytest.mark.parametrize("incremental", [True, False])
def test_the_tree_and_a_header_name_the_node_and_the_channel(api, saver, admin_client, incremental):
    set_flag(Flag.INCREMENTAL, incremental)
    state = TypedDict("Trip", {"budget": int, "hotel": Any})  # noqa: UP013
    nodes = [("quote", lambda _: {"budget": 900}), ("discount", lambda _: {"budget": 750, "hotel": None})]
    StateGraph(state).add_sequence(nodes).add_edge(START, "quote").compile(saver).invoke({"hotel": "Ritz"}, T)
    *_, quoted, discounted = cells(admin_client, api.thread().id)
    assert "loop quote budget 0" in quoted
    assert re.search("discount (budget, hotel|hotel, budget) 0", discounted)
    text = admin_client.get(page(CheckpointHeader.objects.order_by("pk")[2])).text
    assert "Step, made by quote" in text
    assert page(CheckpointWrite.objects.filter(channel="budget").latest("thread_ts")) in text


def test_a_subgraph_and_its_caller_link_to_each_other(api, admin_client):
    failed_run.create(api.user)
    rows = cells(admin_client, Workflow.objects.get().pk)
    inner = CheckpointHeader.objects.exclude(lineage=0).latest("pk")
    outer = CheckpointHeader.objects.get(thread_ts=inner.metadata_value("parents")[""])
    for expected in (
        f"called from {outer.thread_ts}",
        "tools: research Subgraph researcher",
        "then tools failed",
    ):
        assert sum(expected in row for row in rows) == 1
    assert page(outer) in admin_client.get(page(inner)).text
    assert page(inner) in admin_client.get(page(outer)).text


def test_a_snapshots_child_shows_one_more_message(saver, admin_client):
    for n in range(3):
        say(delta_echo.compile(saver), f"Say {n}")
    child = CheckpointHeader.objects.latest("pk")
    assert "messages" in child.parent.channel_keys
    text = admin_client.get(page(child)).text
    assert re.findall(r"<code>(.*?)</code>", text) == ["messages[5]"]
    assert len(admin_client.get(page(child, "value"), {"download": 1}).json()["messages"]) == 6


def test_the_tree_costs_no_query_for_each_row_and_outlives_damage(api, admin_client):
    thread = api.create()

    def queries(first, last):
        for n in range(first, last):
            thread.put(
                f"{n:02}", f"{n - 1:02}" if n else None, {"messages": said(*map(str, range(n + 1))), "n": n}
            )
        with CaptureQueriesContext(connection) as made:
            cells(admin_client, thread.id)
        return len(made)

    queries(0, 2)
    assert queries(2, 4) == queries(4, 20)
    CheckpointBlob.objects.filter(header__thread_ts="19").update(data=b"damaged")
    assert ["damaged" in row for row in cells(admin_client, thread.id)[-2:]] == [False, True]
    assert admin_client.get(page(CheckpointHeader.objects.get(thread_ts="19"), "value")).status_code == 409


def test_the_front_page_lists_workflows_first_and_shows_storage(
    thread, admin_client, client, django_user_model
):
    response = admin_client.get("/admin/")
    assert response.context["app_list"][0]["name"] == "Workflows"
    assert f"<strong>{filesizeformat(storage(0).sizes.total)}</strong> stored" in response.text
    assert page(Workflow.objects.get(pk=thread.id)) in response.text
    client.force_login(django_user_model.objects.create_user("staff", is_staff=True))
    assert "Largest" not in client.get("/admin/").text
    assert client.get(page(CheckpointHeader.objects.first(), "value")).status_code == 403


def test_a_workflow_takes_the_same_space_on_both_pages(saver, admin_client):
    say(delta_echo.compile(saver), "Hello")
    workflow = Workflow.objects.get()
    front = re.search(r"\(ada\)</td><td>(.*?)</td>", admin_client.get("/admin/").text)[1]
    assert f"Stored</th><td><strong>{front}</strong>" in admin_client.get(page(workflow)).text


def test_the_sections_of_other_apps_have_plain_names(user, admin_client):
    names = {app["app_label"]: app["name"] for app in admin_client.get("/admin/").context["app_list"]}
    assert [names[label] for label in ("axes", "knox", "waffle")] == ["Logins", "API tokens", "Feature flags"]


def test_a_long_value_is_reached_page_by_page(api, admin_client):
    api.create().put("1", None, {"text": "\ud800" + "word " * 9000 + "the end", "list": list(range(40))})
    header = CheckpointHeader.objects.get()
    assert "the end" not in admin_client.get(page(header)).text
    assert "list[39]" in admin_client.get(page(header), {"skip": 30}).text
    for query, status in (
        ({"offset": 40_000}, 200),
        ({}, 200),
        ({"offset": "x"}, 400),
        ({"difference": 99}, 404),
    ):
        answer = admin_client.get(page(header, "value"), {"path": '["text"]', **query})
        assert (answer.status_code, "the end" in answer.text) == (status, query == {"offset": 40_000})


def test_a_secret_in_a_config_is_not_shown(saver, admin_client):
    config = {"configurable": {"thread_id": "t", "openai_api_key": "sk-hidden", "tenant": "acme"}}
    say(delta_echo.compile(saver), "Hello", config)
    text = admin_client.get(page(CheckpointHeader.objects.latest("pk"))).text
    assert ("acme" in text, "sk-hidden" in text) == (True, False)


def test_a_packed_workflow_is_shown_and_found_without_unpacking_it(thread, admin_client):
    pack(thread.id, Workflow.objects.all())
    workflow = Workflow.objects.get(pk=thread.id)
    assert "1 workflow is packed" in admin_client.get("/admin/").text
    assert admin_client.get(listing(Workflow), {"q": "second"}).context["cl"].result_count == 1
    assert "Checkpoints: 3" in admin_client.get(page(workflow, "delete")).text
    assert "packed from" in admin_client.get(page(workflow)).text
    command("reindex")
    assert Workflow.objects.get(pk=thread.id).packed
    archive = ArchivePart.objects.get()
    ArchivePart.objects.update(data=b"damaged")
    assert "errornote" in admin_client.get(page(workflow), {"page": 1}).text
    archive.save()
    assert ">second</a>" in admin_client.get(page(workflow), {"page": 1}).text
