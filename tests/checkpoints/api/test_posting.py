import base64
import pickle
import tracemalloc
import zlib

import ormsgpack
import pytest

from checkpoints.models import CheckpointBlob, CheckpointHeader
from checkpoints.store.local import LocalStore
from tests.support.api import append, packed, replace, said
from threadfold.records import Address, Record, Write


@pytest.fixture
def thread(api):
    return api.create()


def nested(depth):
    return [nested(depth - 1)] if depth else 0


def test_the_three_shapes_give_the_same_state(thread):
    thread.put("1", None, {"messages": said("a")})
    thread.put("2", "1", {"messages": said("a", "b")})
    compressed = packed({"channel_values": {"messages": said("a", "b")}})
    thread.post("checkpoints/", {"thread_ts": "3", "parent_ts": "1", "compressed_checkpoint": compressed})
    thread.put_blobs("4", "1", [append("messages", said("a", "b")[1:])], ["messages"])
    assert [thread.values(ts) for ts in "234"] == [{"messages": said("a", "b")}] * 3
    assert list(CheckpointBlob.objects.order_by("pk").values_list("action", flat=True)) == [0, 1, 1, 1]
    assert len(thread.get("tree/")["nodes"]) == 2


def test_an_append_extends_lists_and_overwrites_the_rest(thread):
    thread.put_blobs(
        "1", None, [replace("d", {"l": [1], "s": "x", "kept": 1}), replace("s", "x")], ["d", "s"]
    )
    thread.put_blobs("2", "1", [append("d", {"l": [2], "s": "y"}), append("s", "y")], ["d", "s"])
    assert thread.values("2") == {"d": {"l": [1, 2], "s": "y", "kept": 1}, "s": "y"}


def test_an_append_beside_a_compaction_counts_for_messages_and_trace(thread):
    thread.put("1", None, {"messages": said("a")})
    summary = {"id": "s", "role": "system", "content": "s"}
    thread.put_blobs(
        "2", "1", [append("messages", said("a", "b")[1:]), replace("messages", [summary])], ["messages"]
    )
    assert thread.values("2") == {"messages": [summary]}
    assert thread.texts() == ["a", "b", "s"]
    actions = [each["step_action"] for each in thread.get("trace/")["channel_changes"]["messages"]]
    assert actions == ["compaction", "conversation", "compaction"]


def test_posting_again_updates_only_the_metadata(thread):
    thread.put("1", None, {"x": {"a": 1, "b": 2}}, metadata={"n": 1})
    thread.put("1", None, {"x": {"b": 2, "a": 1}}, metadata={"n": 2})
    assert thread.checkpoint("1")["metadata"] == {"n": 2}
    assert thread.put("1", None, {"x": 2}, 409)["code"] == "checkpoint_conflict"
    assert thread.put("1", "0", {"x": {"a": 1, "b": 2}}, 409)["code"] == "checkpoint_conflict"


def test_blobs_need_their_parent_and_a_full_state_does_not(thread):
    assert thread.put_blobs("2", "1", [append("x", [2])], ["x"], 409)["code"] == "unknown_parent"
    thread.put("2", "1", {"messages": said("a", "b")})
    assert thread.texts() == ["a", "b"]
    thread.put("1", None, {"messages": said("a")})
    assert [each["thread_ts"] for each in thread.messages()] == ["1", "2"]


def test_a_checkpoint_cannot_be_its_own_ancestor(thread):
    assert "own ancestor" in thread.put("1", "1", {}, 400)["detail"]
    thread.put("2", "3", {})
    assert "own ancestor" in thread.put("3", "2", {}, 400)["detail"]
    assert CheckpointHeader.objects.count() == 1


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"compressed_checkpoint": "!!"}, "base64"),
        ({"compressed_checkpoint": base64.b64encode(b"plain").decode()}, "zlib"),
        ({"compressed_checkpoint": packed(b"{")}, "JSON"),
        ({"compressed_checkpoint": packed([])}, "object"),
        ({"compressed_checkpoint": packed(b"[" * 100_000)}, "100 levels"),
        ({"channel_blobs": [{**append("x", 1), "step_action": "merge"}]}, "step_action"),
        ({"channel_blobs": [append("x", nested(101))]}, "100 levels"),
        ({"checkpoint": {"channel_values": {"x": nested(101)}}}, "100 levels"),
        ({"checkpoint": {"channel_values": dict.fromkeys(map(str, range(1001)))}}, "1,000 channels"),
        ({"checkpoint": {"channel_values": []}}, "object"),
        ({"checkpoint": {"channel_values": {}}, "checkpoint_ns": "n" * 8193}, "8,192"),
        ({"checkpoint": {"channel_values": {"a\0": 1}}}, "NUL"),
        ({}, "channel_values"),
    ],
)
def test_it_refuses_bad_input_and_stores_nothing(thread, body, cause):
    refusal = thread.post("checkpoints/", {"thread_ts": "1", **body}, 400)
    assert cause in refusal["detail"]
    assert refusal["fields"]
    assert not CheckpointHeader.objects.exists()


def test_it_takes_a_value_at_the_limit_of_nesting(thread):
    thread.put("1", None, {"x": nested(100)})
    assert thread.values("1") == {"x": nested(100)}


def test_a_small_body_that_inflates_is_refused_in_bounded_memory(thread, settings):
    settings.THREADFOLD_MAX_CHECKPOINT_BYTES = 2**20
    bomb = base64.b64encode(zlib.compress(b" " * 2**27, 1)).decode()
    tracemalloc.start()
    refusal = thread.post("checkpoints/", {"thread_ts": "1", "compressed_checkpoint": bomb}, 413)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "1 MiB" in refusal["detail"]
    assert peak < 2**24
    assert not CheckpointHeader.objects.exists()


def test_a_shorter_message_channel_starts_a_thread_group(thread):
    thread.put("1", None, {"messages": said("a", "b"), "other": [1, 2]})
    thread.put("2", "1", {"messages": said("a", "b"), "other": [1]})
    thread.put("3", "2", {"messages": said("c")})
    thread.put("4", "3", {"messages": said("c")}, current_thread=7)
    assert [each["current_thread"] for each in thread.get("checkpoints/")["results"]] == [7, 1, 0, 0]
    assert [each["thread_ts"] for each in thread.get("checkpoints/", current_thread=0)["results"]] == [
        "2",
        "1",
    ]


def test_the_list_is_bytewise_newest_first_and_pages(thread):
    for thread_ts in ("a", "B", "_", "é"):
        thread.put(thread_ts, None, {})
    thread.put("a", None, {}, checkpoint_ns="sub")
    found, page = [], thread.get("checkpoints/", page_size=2)
    while found.extend(page["results"]) or page["next"]:
        page = thread.api.client.get(page["next"]).json()
    assert [each["thread_ts"] for each in found] == ["é", "a", "a", "_", "B"]
    assert len(thread.get("checkpoints/", checkpoint_ns="")["results"]) == 4


def test_writes_are_accepted_before_their_checkpoint(thread):
    write = {
        "task": "t",
        "idx": 0,
        "channel": "x",
        "write_type": "json",
        "data": base64.b64encode(b"[1]").decode(),
    }
    thread.post("checkpoint_writes_batch/", {"thread_ts": "1", "checkpoint_writes": [write]})
    thread.put("1", None, {})
    assert thread.checkpoint("1")["checkpoint_writes"] == [{**write, "task_path": "", "value": [1]}]


def test_no_read_builds_an_object_from_a_clients_bytes(api, saver, admin_client, client, tmp_path):
    class Trap:
        def __reduce__(self):
            return (open, (str(tmp_path / "pickle"), "w"))

    constructor = ormsgpack.Ext(
        1, ormsgpack.packb(["builtins", "open", [str(tmp_path / "constructor"), "w"]])
    )
    items = [b"pickle\0" + pickle.dumps(Trap()), b"\0" + ormsgpack.packb(constructor)]
    thread_ts = "1e000000-0000-6000-8000-000000000000"
    LocalStore(api.user.pk).put(
        Record("t", "", thread_ts, None, {}, {"m": items[1]}, {"messages": items, "plan": items})
    )
    LocalStore(api.user.pk).put_writes(
        Address("t", "", thread_ts),
        [Write("", "task", n, "x", item) for n, item in enumerate(items)],
    )
    thread = api.thread()
    for route in ("checkpoints/", "trace/", "messages/", "tree/", "export/"):
        assert thread.get(route)
    client.force_login(api.user)
    assert client.get(f"/workflows/{thread.id}/").status_code == 200
    for model in (CheckpointHeader, CheckpointBlob):
        for row in model.objects.all():
            assert (
                admin_client.get(f"/admin/checkpoints/{model._meta.model_name}/{row.pk}/change/").status_code
                == 200
            )
    assert thread.hosted_by().say("go on", 409)["code"] == "not_resumable"
    assert list(tmp_path.iterdir()) == []
