"""Plants a secret in every way that one arrives, and looks for it on every route and in every table."""

import html
import re
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urljoin

import pytest
from django.apps import apps
from django.contrib import admin
from django.db import connection
from django.urls import get_resolver, reverse
from django.utils import timezone

from checkpoints.savers import DjangoSaver
from checkpoints.store import rewrite
from tests.acceptance.test_privacy import routes
from tests.support import graphs, pausing
from tests.support.api import Api, command
from tests.support.rows import tables_with
from workflows.models import SearchState, Workflow
from workflows.search import updating

SECRET = "sk-zanzibar"
FLAT = {
    "openai_api_key": SECRET,
    "x-supabase-access-token": SECRET,
    "max_tokens": 512,
    "passenger": "Ottilie",
}
NESTED = {"servers": [{"name": "tools", "headers": {"Authorization": SECRET}}]}
ROOT = Path(__file__).parents[2]


@pytest.fixture
def bob(django_user_model, user):
    return Api(django_user_model.objects.create_user("bob"))


def plant(saver, thread_id="t"):
    """A run with a subgraph, whose config LangGraph copies into the metadata of both lineages."""
    graph = pausing.chain(graphs.echo.compile()).compile(saver)
    graphs.say(graph, "Say hello", {"configurable": {"thread_id": thread_id, **FLAT}})
    newest = saver.get_tuple({"configurable": {"thread_id": thread_id}})
    saver.put(newest.parent_config, newest.checkpoint, {**newest.metadata, **NESTED}, {})


def saved_metadata(user, thread_id):
    return [each.metadata for each in DjangoSaver(user).list({"configurable": {"thread_id": thread_id}})]


def addresses(workflow):
    """Every route of the URL table, with this workflow's ids in its path and its query."""
    run, newest = workflow.runs.first(), workflow.newest_ts
    values = {
        "id": workflow.pk,
        "thread_id": workflow.thread_id,
        "run_id": run and run.pk,
        "checkpoint_id": newest,
    }
    query = "&".join(f"{name}={newest}" for name in ("thread_ts", "head", "at", "a", "b"))
    for route in routes(get_resolver().url_patterns):
        path = re.sub(r"<(?:\w+:)?(\w+)>", lambda name: str(values.get(name[1]) or 1), route)
        if not re.search(r"^/admin/|/events/|/stream|/logout/|/schema/", path):
            yield from (path, f"{path}?{query}&q=hello")


def admin_addresses():
    yield reverse("admin:index")
    for model in filter(admin.site.is_registered, apps.get_models()):
        name = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        if model._meta.app_label in ("workflows", "checkpoints", "chat"):
            yield reverse(f"{name}_changelist")
            yield from (reverse(f"{name}_change", args=[row.pk]) for row in model.objects.all())


def read_all(api, start):
    """The answers at these addresses, and at the downloads and steps that they link to."""
    api.client.force_login(api.user)
    answers, waiting = {}, list(start)
    for address in waiting:
        if address not in answers:
            response = api.client.get(address)
            assert response.status_code < 500, address
            answers[address] = b"".join(response).decode(errors="replace")
            links = re.findall(r'href="([^"#]*(?:download|/steps/\?at=)[^"#]*)', answers[address])
            waiting += [urljoin(address, html.unescape(link)) for link in links]
    return answers


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume asynchronous iterators")
def test_only_the_owners_saver_gives_a_secret_back(api, bob, saver, settings, tmp_path, packed_between_calls):
    api.user.is_staff = api.user.is_superuser = True
    api.user.save()
    plant(saver, "outside")
    outside = api.thread("outside")
    api.call("PATCH", outside.path, {"metadata": {"password": SECRET, **NESTED}})
    hosted = pausing.host(settings, api, "colour")
    hosted.say("Start", context={**FLAT, **NESTED})
    api.call("POST", "shares/", {"user": "bob"}, 201)
    bob.client.force_login(bob.user)
    for thread in (outside, hosted):
        assert bob.client.post(f"/{thread.path}copy/", {"agent": "chat"}).status_code == 302
    updating.catch_up()

    own = [each for workflow in Workflow.objects.filter(owner=api.user) for each in addresses(workflow)]
    shown = [read_all(api, [*own, *admin_addresses()]), read_all(bob, own)]
    for answers in shown:
        assert [address for address, text in answers.items() if SECRET in text] == []
        for route in ("", "checkpoints/", "export/"):
            assert "Ottilie" in answers[f"/api/v1/{outside.path}{route}"]
    if not packed_between_calls:  # the admin has a page only for a row that is in its table
        assert any("Ottilie" in text for address, text in shown[0].items() if address.startswith("/admin/"))
    for query in ({"q": SECRET}, {"metadata.openai_api_key": SECRET}, {"metadata.password": SECRET}):
        assert api.get("workflows/", **query)["results"] == []
    assert outside.get()["metadata"] == {
        "max_tokens": 512,
        "passenger": "Ottilie",
        "servers": [{"name": "tools", "headers": {}}],
    }

    exported = tmp_path / "exported.sqlite3"
    command("export_langgraph", f"sqlite:///{exported}", "--user", "ada")
    written = b"".join(path.read_bytes() for path in tmp_path.glob("exported*"))
    assert (b"Ottilie" in written, SECRET.encode() in written) == (True, False)

    saver.copy_thread("outside", "own copy")
    for thread_id in ("outside", "own copy"):
        stored = saved_metadata(api.user, thread_id)
        assert all(each.items() >= FLAT.items() for each in stored)
        assert stored[0].items() >= NESTED.items()
    assert "SearchState" not in tables_with(SECRET)
    Workflow.objects.filter(owner=api.user).delete()
    assert (Workflow.objects.count(), tables_with(SECRET)) == (2, set())
    assert ("ArchivePart" if packed_between_calls else "CheckpointHeader") in tables_with("Ottilie")


def migrate(name, step):
    [path] = ROOT.glob(f"*/migrations/0*_{name}.py")
    module = import_module(f"{path.parts[-3]}.migrations.{path.stem}")
    getattr(module, step)(apps, SimpleNamespace(connection=connection))


@pytest.mark.postgres
@pytest.mark.parametrize("sign", ["its title", "its original", "its age"])
@pytest.mark.never_packed
def test_an_upgrade_takes_secrets_out_of_readers_copies(api, bob, saver, sign):
    plant(saver)
    api.call("PATCH", api.thread().path, {"agent": "chat"})
    copy = rewrite.copy(Workflow.objects.get(), "copy")
    copy.set_fields(owner_id=bob.user.pk, title="Hello (copy)" if sign == "its title" else "Renamed")
    if sign == "its age":
        copy.set_fields(created_at=copy.created_at + timedelta(hours=1))
    if sign != "its original":
        saver.delete_thread("t")
        plant(saver, "other")
        api.call("PATCH", api.thread("other").path, {"agent": "chat"})
    own = list(saver.list(None))
    assert SECRET in str(saved_metadata(bob.user, "copy"))
    migrate("secrets_in_copies", "remove_secrets")
    assert SECRET not in str(saved_metadata(bob.user, "copy"))
    assert all(each["passenger"] == "Ottilie" for each in saved_metadata(bob.user, "copy"))
    assert list(saver.list(None)) == own
    assert bob.thread("copy").texts() == ["Say hello", "hello"]


@pytest.mark.postgres
@pytest.mark.never_packed
def test_an_upgrade_cleans_the_index_and_dates_earlier_imports(api):
    made, imported = api.create(title="Café"), api.create()
    Workflow.objects.filter(pk=imported.id).update(created_at=timezone.now() - timedelta(days=900))
    updating.catch_up()
    SearchState.objects.update(config=FLAT, folded_title="")
    for step in ("mark_imports", "update_index"):
        migrate("arrival_and_secrets", step)
    assert (tables_with(SECRET), tables_with("Ottilie")) == (set(), {"SearchState"})
    assert SearchState.objects.get(pk=made.id).folded_title == " cafe "
    assert Workflow.objects.get(imported_at__isnull=False).pk == imported.id
