import pytest
from django.contrib.auth.models import Permission
from django.db import connection
from django.test.utils import CaptureQueriesContext

from checkpoints.models import CheckpointBlob, CheckpointHeader, CheckpointWrite, LegacyCheckpoint
from tests.support.api import command, said
from workflows.models import Workflow

MODELS = (CheckpointHeader, CheckpointBlob, CheckpointWrite, LegacyCheckpoint)


def page(row, view="change"):
    return f"/admin/{row._meta.app_label}/{row._meta.model_name}/{row.pk}/{view}/"


def listing(model):
    return f"/admin/{model._meta.app_label}/{model._meta.model_name}/"


@pytest.fixture
def thread(api):
    thread = api.create(thread_id="the-thread")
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
        "messages: appended",
        "dropped: deleted",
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


@pytest.mark.parametrize("term", ["second", "the-thread", "ada"])
def test_it_searches_by_checkpoint_thread_and_owner(thread, admin_client, term):
    for model in (Workflow, CheckpointHeader, CheckpointBlob):
        assert admin_client.get(listing(model), {"q": term}).context["cl"].result_count > 0
        assert admin_client.get(listing(model), {"q": "nothing"}).context["cl"].result_count == 0


def test_checkpoint_data_needs_the_view_permission(thread, client, django_user_model):
    staff = django_user_model.objects.create_user("staff", is_staff=True)
    staff.user_permissions.add(Permission.objects.get(codename="view_workflow"))
    client.force_login(staff)
    workflow = Workflow.objects.get(pk=thread.id)
    assert ">second</a>" not in client.get(page(workflow)).text
    assert {client.get(page(model.objects.first())).status_code for model in MODELS} == {403}
    staff.user_permissions.add(Permission.objects.get(codename="view_checkpointheader"))
    assert ">second</a>" in client.get(page(workflow)).text


def test_no_page_makes_a_query_for_each_row_or_loads_a_blob(thread, api, admin_client):
    workflow = Workflow.objects.get(pk=thread.id)
    paths = [
        *map(listing, (Workflow, *MODELS)),
        "/admin/chat/run/",
        page(workflow),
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
