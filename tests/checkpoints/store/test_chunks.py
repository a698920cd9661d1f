import io
import random

import pytest
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from hypothesis import given
from hypothesis import strategies as st

from checkpoints.models import CheckpointChunk, CheckpointHeader
from checkpoints.store.chunks import uploads
from checkpoints.store.chunks.reading import Payloads, cache_key
from tests.support.api import command
from tests.support.graphs import T, put
from threadfold import chunks
from threadfold.cache import cache
from threadfold.errors import BrokenChain, CheckpointConflict, MissingChunks


def text(seed, size=30_000):
    return random.Random(seed).randbytes(size // 2).hex()


def values(saver, config):
    return saver.get(config)["channel_values"]


@given(st.lists(st.sampled_from([text(0), text(1, 300), "a" * 40_000]), min_size=1, max_size=6))
def test_the_chunks_cover_a_payload_in_order(pieces):
    payload = "".join(pieces).encode()
    leaves = [chunk for chunk in chunks.unknown(chunks.cut(payload), ()) if not chunk.children]
    assert b"".join(payload[leaf.start : leaf.end] for leaf in leaves) == payload


def test_the_list_of_a_payloads_chunks_stays_short():
    assert len(chunks.cut(text(0, 10_000_000).encode())) < 200


def test_a_removal_leaves_exactly_the_chunks_that_are_still_used(new_saver):
    saver = new_saver()
    first = put(saver, T, {"x": text("kept") + text("gone")}, {"run_id": "gone"})
    saver.put_writes(first, [("x", text("written"))], "task")
    second = put(saver, first, {"x": text("kept")})
    saver.delete_for_runs(["gone"])
    assert values(saver, second) == {"x": text("kept")}
    put(saver, {"configurable": {"thread_id": "alone"}}, {"x": text("kept")})
    left, alone = (
        set(CheckpointChunk.objects.filter(workflow__thread_id=name).values_list("digest", flat=True))
        for name in ("t", "alone")
    )
    assert left == alone
    again = put(saver, second, {"x": text("gone")})  # the process must not think that those are still stored
    assert values(saver, again) == {"x": text("gone")}
    saver.prune(["t", "alone"], strategy="delete")
    assert not CheckpointChunk.objects.exists()


def test_a_copy_has_chunks_of_its_own(saver):
    saver.put_writes(put(saver, T, {"x": text(0)}), [("x", text(1))], "task")
    saver.copy_thread("t", "copy")
    saver.delete_thread("t")
    copied = saver.get_tuple({"configurable": {"thread_id": "copy"}})
    assert (copied.checkpoint["channel_values"], copied.pending_writes) == (
        {"x": text(0)},
        [("task", "x", text(1))],
    )


def test_a_refused_write_leaves_no_chunk_and_no_memory_of_one(saver, user):
    first = put(saver, T, {"x": 1})
    with pytest.raises(CheckpointConflict):
        put(saver, T, {"x": text(0)}, id=first["configurable"]["checkpoint_id"])
    with transaction.atomic():
        put(saver, first, {"x": text(0)})
        transaction.set_rollback(True)
    assert not CheckpointChunk.objects.exists()
    assert values(saver, put(saver, first, {"x": text(0)})) == {"x": text(0)}


def flip(chunk):
    CheckpointChunk.objects.filter(pk=chunk.pk).update(data=chunk.data[:-1] + bytes([chunk.data[-1] ^ 1]))


def swap(chunk):
    other = CheckpointChunk.objects.get(number=chunk.number + 1)
    CheckpointChunk.objects.filter(pk=chunk.pk).update(data=other.data)


@pytest.mark.parametrize(
    "damage", [flip, swap, CheckpointChunk.delete], ids=["flipped", "swapped", "missing"]
)
def test_no_read_serves_a_damaged_chunk_and_verify_names_each_checkpoint(saver, api, damage):
    sound = put(saver, T, {"x": text("other")})
    before = CheckpointChunk.objects.count()
    first = put(saver, sound, {"x": text(0)})
    second = put(saver, first, {"x": text(0) + "more"})
    carrier = put(saver, sound, {"y": 1})
    saver.put_writes(carrier, [("x", text(0))], "task")
    damage(CheckpointChunk.objects.get(number=before + 10))
    output = io.StringIO()
    with pytest.raises(CommandError, match="faults"):
        call_command("verify", stdout=output)
    for config in (first, second, carrier):
        thread_ts = config["configurable"]["checkpoint_id"]
        assert f"{thread_ts} cannot be read" in output.getvalue()
        assert api.thread().checkpoint(thread_ts, 409)["code"] == "broken_chain"
        with pytest.raises(BrokenChain, match="chunk"):
            saver.get_tuple(config)
    assert values(saver, sound) == {"x": text("other")}


@pytest.mark.parametrize("noticed", [True, False], ids=["after a failed read", "in a new process"])
def test_a_write_mends_a_damaged_chunk_that_it_would_share(new_saver, noticed):
    saver = new_saver()
    first = put(saver, T, {"x": text(0)})
    flip(CheckpointChunk.objects.get(number=10))
    if noticed:
        with pytest.raises(BrokenChain):
            list(saver.list(first))
    else:
        cache.clear()
    assert values(saver, put(saver, T, {"y": text(0)})) == {"y": text(0)}
    assert "All can be read" in command("verify")


def test_a_write_does_not_lean_on_chunks_that_a_failover_lost(saver):
    lost = put(saver, put(saver, T, {"x": 1}), {"x": text(0)})
    header = CheckpointHeader.objects.latest("pk")
    header.workflow.blobs.filter(header=header).delete()
    header.workflow.chunks.all().delete()
    header.delete()
    assert values(saver, put(saver, lost, {"x": text(0)})) == {"x": text(0)}


def test_an_upload_never_joins_the_chunk_that_took_a_removed_ones_number(saver, user, monkeypatch):
    put(saver, put(saver, T, {"x": 1}), {"x": 2})
    uploads.put_ahead(user.pk, "t", [b"meant"], 5)
    prefetch = Payloads.prefetch_chunks

    def after_a_removal_and_a_write(payloads, numbers):
        monkeypatch.undo()
        saver.prune(["t"])
        uploads.put_ahead(user.pk, "t", [b"other"], 5)
        prefetch(payloads, numbers)

    monkeypatch.setattr(Payloads, "prefetch_chunks", after_a_removal_and_a_write)
    with pytest.raises(MissingChunks):
        uploads.joined(user.pk, "t", [(chunks.digest(b"meant"),)])


def test_two_processes_that_take_turns_share_each_others_chunks(saver):
    first = put(saver, T, {"x": text(0)})
    key = cache_key(CheckpointHeader.objects.get().workflow_id)
    ours = cache.take(key)
    put(saver, first, {"y": text(1)})
    count = CheckpointChunk.objects.count()
    cache.keep(key, ours, 1)
    assert values(saver, put(saver, first, {"y": text(1)})) == {"y": text(1)}
    assert CheckpointChunk.objects.count() == count


def test_a_step_asks_about_its_chunks_once_however_many_values_grow(saver):
    first = put(saver, T, {name: text(name) for name in "abc"})
    sent = []

    def note(execute, sql, *arguments):
        sent.append(sql)
        return execute(sql, *arguments)

    with connection.execute_wrapper(note):
        put(saver, first, {name: text(name) + text(name + name, 3000) for name in "abc"})
    assert ["INSERT" in sql for sql in sent if "checkpointchunk" in sql] == [False, True]


def test_an_upload_larger_than_the_chunks_kept_is_still_fetched_in_batches(
    saver, user, monkeypatch, django_assert_max_num_queries
):
    pieces = [text(n, 100).encode() for n in range(1000)]
    uploads.put_ahead(user.pk, "t", pieces, 100_000)
    monkeypatch.setattr("checkpoints.store.chunks.reading._MOST_BYTES_KEPT", 25_000)
    monkeypatch.setattr(uploads, "_PARTS_AT_ONCE", 50)
    with django_assert_max_num_queries(200):
        assert uploads.joined(user.pk, "t", [(chunks.digest(each),) for each in pieces]) == b"".join(pieces)
