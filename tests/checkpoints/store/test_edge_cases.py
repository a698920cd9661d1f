import base64
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from cachetools import LRUCache
from django.db import IntegrityError, connection

from checkpoints.models import CheckpointBlob, CheckpointHeader
from checkpoints.store.local import LocalStore
from checkpoints.store.signals import checkpoint_written
from tests.support.api import append, command, eventually, said
from tests.support.graphs import T, at, put
from threadfold.cache import cache
from threadfold.edits import APPEND
from threadfold.errors import CheckpointConflict, Deleted, UnknownParent
from threadfold.records import Record
from threadfold.values import digest_of
from workflows.db.connections import with_db_connection, write_transaction
from workflows.db.statements import query
from workflows.models import Workflow


def test_gitlabs_interrupt_with_idx_0_waits_and_a_later_one_replaces_it(api):
    thread = api.create()
    thread.put("1", None, {"messages": said("a")})
    for question in ("first?", "second?"):
        data = base64.b64encode(f'[{{"id": "i", "value": "{question}"}}]'.encode()).decode()
        write = {"task": "task", "idx": 0, "channel": "__interrupt__", "write_type": "json", "data": data}
        thread.post("checkpoint_writes_batch/", {"thread_ts": "1", "checkpoint_writes": [write]})
        assert [each["value"] for each in thread.get("messages/")["interrupts"]] == [question]
    assert thread.status == "input_required"


def test_blobs_with_the_full_state_are_stored_whole_when_the_parent_is_lost(api):
    thread, state = api.create(), {"messages": said("a", "b")}
    blobs = [append("messages", state["messages"][1:])]
    thread.put_blobs("2", "lost", blobs, ["messages"], checkpoint={"channel_values": state})
    thread.put_blobs("3", "2", [append("messages", said("c"))], ["messages"])
    assert (thread.values("2"), thread.texts()) == (state, ["a", "b", "c"])


@pytest.mark.parametrize("order", ["1234", "1324", "1342", "4321", "3412"])
def test_thread_groups_do_not_depend_on_the_order_of_posts(api, order):
    thread = api.create()
    states = {"1": said("a", "b", "c"), "2": said("sum"), "3": said("sum", "d"), "4": said("again")}
    for name in order:
        thread.put(name, str(int(name) - 1) if name > "1" else None, {"messages": states[name]})
    assert [thread.checkpoint(name)["current_thread"] for name in "1234"] == [0, 1, 1, 2]
    assert thread.get("trace/", thread="0")["thread_ts"] == "1"


def test_a_late_parent_leaves_a_thread_group_that_the_writer_named(api):
    thread = api.create()
    thread.put("2", "1", {"messages": said("sum")}, current_thread=0)
    thread.put("1", None, {"messages": said("a", "b")})
    assert thread.checkpoint("2")["current_thread"] == 0


@pytest.mark.parametrize(
    ("stored", "wanted", "found"),
    [(1.0, 1, True), (1, 1.0, True), ({"a": [1.0], "b": 2}, {"b": 2, "a": [1]}, True), (1, "1", False)],
)
def test_a_metadata_filter_compares_numbers_by_value(saver, stored, wanted, found):
    put(saver, T, {}, {"score": stored})
    assert len(list(saver.list(T, filter={"score": wanted}))) == found


@pytest.mark.parametrize(
    ("first", "second"),
    [({1: "a"}, {"1": "a"}), (1, 1.0), ([1], [True]), (float("nan"), "NaN"), ({1, 2}, [1, 2]), (b"a", "a")],
    ids=repr,
)
def test_a_repeat_with_other_types_is_a_conflict(saver, first, second):
    put(saver, T, {"x": first}, id="1")
    put(saver, T, {"x": first}, id="1")
    with pytest.raises(CheckpointConflict):
        put(saver, T, {"x": second}, id="1")


def test_a_repeat_may_order_its_keys_differently(saver):
    for value in ({"a": {"x": 1, "y": 2}, "b": 1}, {"b": 1, "a": {"y": 2, "x": 1}}):
        put(saver, T, {"x": value}, id="1")
    assert CheckpointHeader.objects.count() == 1


@pytest.mark.never_packed
@pytest.mark.parametrize("channel", ["x", "__interrupt__"])
def test_writes_that_race_the_deletion_of_their_thread_are_refused(saver, channel):
    if connection.vendor != "postgresql":
        pytest.skip("SQLite has one writer at a time")
    config = put(saver, T, {})
    waiting = with_db_connection(lambda: query("SELECT 1 FROM pg_locks WHERE NOT granted"))
    with ThreadPoolExecutor(1) as pool, write_transaction():
        Workflow.objects.get().delete()
        writing = pool.submit(saver.put_writes, config, [(channel, 1)], "task")
        eventually(waiting)
    assert (type(writing.exception()), Workflow.objects.count()) == (Deleted, 0)


def test_a_repeat_that_waited_for_the_first_write_is_acknowledged(saver):
    if connection.vendor != "postgresql":
        pytest.skip("SQLite has one writer at a time")
    root = put(saver, T, {})
    with ThreadPoolExecutor(1) as pool:
        with write_transaction():
            put(saver, root, {"x": 1}, id="twice")
            second = pool.submit(put, saver, root, {"x": 1}, id="twice")
            eventually(lambda: query("SELECT 1 FROM pg_locks WHERE NOT granted"))
        assert second.result() == at("twice")


@pytest.mark.parametrize("same_values", [True, False])
def test_a_child_that_another_process_has_stored_is_recognised(saver, api, monkeypatch, same_values):
    root = put(saver, T, {"messages": said("a")})
    with monkeypatch.context() as other_process:
        other_process.setattr(cache, "_entries", LRUCache(100))
        put(saver, root, {"messages": said("a", "b")}, id="twice")
    with nullcontext() if same_values else pytest.raises(CheckpointConflict):
        put(saver, root, {"messages": said("a", "b" if same_values else "other")}, id="twice")
    put(saver, at("twice"), {"messages": said("a", "b", "c")}, id="twice and on")
    assert (CheckpointHeader.objects.filter(thread_ts="twice").count(), api.thread().texts()) == (1, [*"abc"])


@pytest.mark.never_packed
def test_a_run_goes_on_when_the_connection_that_it_has_just_used_is_cut(saver, monkeypatch):
    if connection.vendor != "postgresql":
        pytest.skip("SQLite has no connections to cut")
    monkeypatch.setattr("workflows.db.postgresql.base._JUST_USED_SECONDS", 60)
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    with ThreadPoolExecutor(1) as pool:
        root = pool.submit(put, saver, T, {"x": 1}).result()
        assert query(f"SELECT pg_terminate_backend(pid, 5000) {others}")
        child = pool.submit(put, saver, root, {"x": 2}).result()
    assert saver.get(child)["channel_values"] == {"x": 2}


def test_a_failure_inside_a_write_keeps_its_own_name(saver):
    def fail(**_):
        raise IntegrityError("of another table")

    checkpoint_written.connect(fail)
    try:
        with pytest.raises(IntegrityError, match="of another table"):
            put(saver, T, {"x": 1})
    finally:
        checkpoint_written.disconnect(fail)


def test_edits_that_fit_another_parent_of_the_same_length_are_refused(user):
    store = LocalStore(user.pk)
    store.put(Record("t", "", "1", None, {}, {}, {"x": [b"\0\x01"]}))
    meant = digest_of({"x": [b"\0\x07", b"\0\x02"]})
    with pytest.raises(UnknownParent):
        store.put_edits(Record("t", "", "2", "1", {}, {}, {}), {"x": [APPEND, 1, [b"\0\x02"]]}, meant)


def test_a_write_after_a_removal_does_not_build_on_the_parent_that_it_remembers(saver):
    first = put(saver, T, {"kept": "from the first", "x": 1}, {"run_id": "gone"})
    second = put(saver, first, {"kept": "from the first", "x": 2})
    saver.delete_for_runs(["gone"])
    third = put(saver, second, {"kept": "from the first", "x": 3})
    assert saver.get(third)["channel_values"] == {"kept": "from the first", "x": 3}


def test_a_removal_keeps_the_rows_of_the_checkpoints_that_stay(saver):
    root = put(saver, T, {"x": [0]})
    beside = put(saver, root, {"x": [0, "beside"]})
    gone = put(saver, root, {"x": [0, 1]}, {"run_id": "gone"})
    child = put(saver, gone, {"x": [0, 1, 2]})
    leaves = [put(saver, child, {"x": [0, 1, 2, n]}) for n in (3, 4)]
    ids = dict(CheckpointHeader.objects.values_list("thread_ts", "pk"))
    saver.delete_for_runs(["gone"])
    assert dict(CheckpointHeader.objects.values_list("thread_ts", "pk")).items() < ids.items()
    assert saver.get_tuple(child).parent_config == root
    assert [saver.get(each)["channel_values"]["x"][-1] for each in (beside, child, *leaves)] == [
        "beside",
        2,
        3,
        4,
    ]
    assert CheckpointBlob.objects.filter(action=CheckpointBlob.Action.REPLACE).count() == 1
    assert "All can be read" in command("verify")


def test_a_damaged_header_in_another_thread_does_not_stop_delete_for_runs(saver):
    put(saver, at(None, "other"), {"x": 1})
    CheckpointHeader.objects.update(body=b"damaged")
    put(saver, T, {"x": 1}, {"run_id": "gone"})
    saver.delete_for_runs(["gone"])
    assert saver.get_tuple(T) is None
