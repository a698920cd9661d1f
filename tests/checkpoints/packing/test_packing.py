import random
import threading
from datetime import timedelta

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command
from django.utils import timezone

from checkpoints.models import ArchivePart, CheckpointBlob, CheckpointHeader
from checkpoints.packing import archive, background, packing, tables
from checkpoints.savers import DjangoSaver
from checkpoints.store import listing, quota
from checkpoints.store.reader import Reader
from tests.support import graphs
from tests.support.api import command, said, set_flag
from tests.support.graphs import T, at, put, say
from tests.support.packing import pack_everything
from threadfold.cache import cache
from threadfold.errors import BrokenChain, TooLarge
from workflows.flags import Flag
from workflows.models import SearchState, Workflow
from workflows.search import sources, updating


def rows():
    return {model: list(model.objects.order_by("pk").values()) for model in tables.models()}


def is_packed(thread_id="t"):
    return Workflow.objects.get(thread_id=thread_id).packed


@pytest.fixture
def filled(api, saver):
    """A workflow with a row in every table that is packed."""
    set_flag(Flag.WRITE_INCREMENTAL_ONLY, False)
    messages = said("hello", "first", "more")
    config = put(saver, T, {"messages": messages, "large": random.Random(0).randbytes(50_000)})
    config = put(
        saver, config, {"messages": [messages[0], {**messages[1], "content": "second"}, messages[2]]}
    )
    saver.put_writes(config, [("note", "pending")], "task")
    assert all(rows().values())
    return api.thread()


@pytest.mark.parametrize("part_bytes", [packing.PART_BYTES, 3000])
def test_unpacking_gives_back_every_row_as_it_was(filled, monkeypatch, part_bytes):
    monkeypatch.setattr(packing, "PART_BYTES", part_bytes)
    before, updated_at = rows(), Workflow.objects.get().updated_at
    assert "Packed 1 workflows: " in command("pack", "--idle-for", 0)
    assert not any(rows().values())
    assert (ArchivePart.objects.count() > 10) == (part_bytes == 3000)
    assert "Unpacked 1 workflows" in command("unpack")
    assert (rows(), Workflow.objects.get().updated_at) == (before, updated_at)
    assert not ArchivePart.objects.exists()


def test_every_table_that_points_at_a_packed_row_is_packed():
    packed = set(tables.models())
    pointing = {
        model for model in apps.get_models() if any(f.related_model in packed for f in model._meta.fields)
    }
    assert pointing <= packed


def test_only_idle_workflows_are_packed(saver, settings):
    for name in ("old", "running", "new"):
        put(saver, at(None, name), {"n": 1})
    Workflow.objects.exclude(thread_id="new").update(updated_at=timezone.now() - timedelta(days=8))
    Workflow.objects.filter(thread_id="running").update(status="running")
    before = rows()
    assert "Would pack 1 workflows" in command("pack", "--idle-for", 7, "--dry-run")
    assert (rows(), ArchivePart.objects.count()) == (before, 0)
    assert "not idle" in command("pack", "--idle-for", 7, Workflow.objects.get(thread_id="new").pk)
    with pytest.raises(CommandError, match="--idle-for must be"):
        command("pack", "--idle-for", "nan")
    settings.THREADFOLD_PACK_AFTER_DAYS = 7
    background.pack_idle()
    assert [each.thread_id for each in Workflow.objects.filter(packed=True)] == ["old"]


WAYS_IN = {
    "get_tuple": lambda saver, stale: saver.get_tuple(T).pending_writes,
    "list": lambda saver, stale: list(saver.list(T)),
    "state": lambda saver, stale: CheckpointHeader.objects.state(stale),
    "reader": lambda saver, stale: Reader(stale).find().thread_ts,
    "headers": lambda saver, stale: Workflow.objects.get().headers.count(),
    "writes": lambda saver, stale: Workflow.objects.get().writes.count(),
}


@pytest.mark.parametrize("read", WAYS_IN.values(), ids=WAYS_IN)
def test_opening_unpacks_even_at_the_quota(filled, saver, settings, monkeypatch, read):
    stale = Workflow.objects.get()
    before = read(saver, stale)
    settings.THREADFOLD_QUOTA_BYTES = quota.stored_by(stale.owner_id)
    monkeypatch.setattr(quota, "_usages", {})
    assert pack_everything() == 1
    with pytest.raises(TooLarge, match="quota"):
        put(saver, T, {"n": 1})
    assert is_packed()
    assert read(saver, stale) == before
    assert not is_packed()


def test_looking_over_many_workflows_leaves_them_packed(filled, api, saver, client):
    client.force_login(api.user)

    def answers():
        return [
            api.get("workflows/"),
            api.get("workflows/", q="second"),
            list(saver.list(None)),
            listing.workflows_holding(newest),
            command("verify"),
            command("stats").splitlines()[:2],
            saver.delete_for_runs(["another run"]),
        ]

    newest = Workflow.objects.get().newest_ts
    before = answers()
    pack_everything()
    assert answers() == before
    assert is_packed()
    assert "1 workflows in" in command("stats")


@pytest.mark.parametrize(
    "options", [{}, {"limit": 7}, {"filter": {"odd": 1}}, {"before": at("070"), "limit": 60}], ids=str
)
def test_a_list_merges_packed_and_unpacked_threads(saver, django_user_model, options):
    rng = random.Random(0)
    for n in range(120):
        put(saver, at(None, rng.choice("abcde")), {"n": n}, {"odd": n % 2}, id=f"{n // 2 + n % 3:03}x{n}")
    put(DjangoSaver(django_user_model.objects.create_user("bob")), T, {"n": 0}, {"odd": 1}, id="069")
    before = list(saver.list(None, **options))
    pack_everything()
    saver.get_tuple(at(None, "c"))
    assert list(saver.list(None, **options)) == before
    assert Workflow.objects.filter(packed=True).count() == 5


def test_the_search_index_does_not_start_over(filled, saver, monkeypatch):
    pack_everything()
    read_up_to, asked = SearchState.objects.get().last_checkpoint, []
    monkeypatch.setattr(sources, "texts", [lambda workflow, after: asked.append(after) or []])
    updating.catch_up()
    put(saver, saver.get_tuple(T).config, {"messages": said("hello")})
    updating.catch_up()
    assert asked == [read_up_to]


def test_a_paused_run_resumes(api, own_agents):
    thread = api.create(agent="nested_approval")
    thread.say("Go")
    assert (pack_everything(), thread.status) == (1, "input_required")
    assert thread.say(resume="yes")["status"] == "succeeded"
    assert thread.status == "idle"


DAMAGE = {
    "flipped": lambda part: ArchivePart.objects.filter(pk=part.pk).update(
        data=part.data[:99] + bytes([part.data[99] ^ 1]) + part.data[100:]
    ),
    "cut short": lambda part: ArchivePart.objects.filter(pk=part.pk).update(data=part.data[:-2]),
    "another part": lambda part: ArchivePart.objects.filter(pk=part.pk).update(
        data=ArchivePart.objects.get(number=1).data
    ),
    "missing": lambda part: part.delete(),
    "all missing": lambda part: ArchivePart.objects.all().delete(),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_archive_is_a_broken_chain(filled, saver, monkeypatch, damage):
    monkeypatch.setattr(packing, "PART_BYTES", 30_000)
    pack_everything()
    damage(ArchivePart.objects.latest("number"))
    for call in (lambda: saver.get_tuple(T), lambda: list(saver.list(T)), lambda: put(saver, T, {})):
        with pytest.raises(BrokenChain, match=f"archive of workflow {filled.id}"):
            call()
    assert filled.get("messages/", 409)["code"] == "broken_chain"
    for name in ("verify", "unpack"):
        with pytest.raises(CommandError, match=r"\b1 "):
            command(name)
    assert (is_packed(), any(rows().values())) == (True, False)
    saver.delete_thread("t")
    assert not ArchivePart.objects.exists()


def test_rows_stay_unless_their_archive_reads_back(filled, monkeypatch):
    before, encode = rows(), archive.encode
    monkeypatch.setattr(archive, "encode", lambda part: encode(part._replace(tables={})))
    with pytest.raises(CommandError, match="1 workflows could not be packed"):
        command("pack", "--idle-for", 0)
    assert (rows(), ArchivePart.objects.count(), is_packed()) == (before, 0, False)


def test_a_damaged_row_is_not_packed(filled):
    CheckpointBlob.objects.update(data=b"damaged")
    with pytest.raises(CommandError, match="could not be packed"):
        command("pack", "--idle-for", 0)
    assert not is_packed()


def test_a_write_that_waits_for_a_pack_is_kept(filled, saver, monkeypatch):
    config, void_caches = saver.get_tuple(T).config, Workflow.void_caches
    writers = [
        threading.Thread(target=saver.put_writes, args=[config, [("note", "late")], "task2"]),
        threading.Thread(target=put, args=[saver, config, {"n": 1}], kwargs={"id": "0"}),
    ]

    def with_writers_waiting(workflow):
        for writer in writers:
            writer.start()
            writer.join(0.2)
        void_caches(workflow)

    monkeypatch.setattr(Workflow, "void_caches", with_writers_waiting)
    assert pack_everything() == 1
    for writer in writers:
        writer.join()
    cache.clear()
    assert [value for *_, value in saver.get_tuple(config).pending_writes] == ["pending", "late"]
    assert saver.get_tuple(at("0")).checkpoint["channel_values"] == {"n": 1}
    assert "All can be read" in command("verify")


def test_a_pending_write_never_lands_beside_an_archive(filled, saver):
    config = saver.get_tuple(T).config
    pack_everything()
    saver.put_writes(config, [("note", "again")], "task")
    assert [value for *_, value in saver.get_tuple(config).pending_writes] == ["pending"]


def test_new_rows_do_not_take_the_ids_in_a_restored_archive(filled, saver, tmp_path):
    before, dump = list(saver.list(T)), str(tmp_path / "dump.json")
    pack_everything()
    highest = ArchivePart.objects.get().highest_id
    call_command("dumpdata", "auth.user", "knox", "workflows", "checkpoints", "chat", output=dump)
    call_command("flush", interactive=False)
    call_command("loaddata", dump, verbosity=0)
    say(graphs.echo.compile(saver), "hello", at(None, "other"))
    assert CheckpointHeader.objects.earliest("pk").pk > highest
    assert list(saver.list(T)) == before
