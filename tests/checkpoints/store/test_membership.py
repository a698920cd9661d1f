import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from checkpoints.store.reader import Reader
from tests.support.api import append, replace
from workflows.models import Workflow


@pytest.fixture
def thread(api):
    thread = api.create()
    thread.put_blobs("1", None, [replace("a", [1]), replace("b", [2])], ["a", "b"])
    return thread


@pytest.mark.parametrize(
    ("keys", "expected"),
    [(["a"], {"a": [1, 3]}), ([], {}), (None, {"a": [1, 3], "b": [2]})],
    ids=["some", "empty", "null"],
)
def test_the_state_is_filtered_to_the_membership(thread, keys, expected):
    thread.put_blobs("2", "1", [append("a", [3])], keys)
    assert thread.values("2") == expected
    assert thread.checkpoint("2")["channel_keys"] == keys
    assert thread.get("trace/", thread="latest")["channel_values"] == expected


def test_each_header_is_filtered_by_its_own_membership(thread):
    for n, keys in enumerate([["b"], None, [], ["a"]], 2):
        thread.put_blobs(str(n), str(n - 1), [], keys)
    listed = [list(each["checkpoint"]["channel_values"]) for each in thread.get("checkpoints/")["results"]]
    assert listed == [["a"], [], ["a", "b"], ["b"], ["a", "b"]]


def test_asking_for_channels_gives_the_intersection(thread):
    thread.put_blobs("2", "1", [], ["a"])
    assert thread.values("2", channels="a,b,c") == {"a": [1]}
    assert thread.values("2", channels="") == {}


def test_a_channel_outside_the_membership_needs_no_query(thread):
    thread.put_blobs("2", "1", [], ["a"])
    reader = Reader(Workflow.objects.get())
    header = reader.get("2")
    with CaptureQueriesContext(connection) as queries:
        assert reader.value(header, "b") is None
    assert len(queries) == 0


def test_a_channel_that_returns_has_none_of_its_old_items(thread):
    thread.put_blobs("2", "1", [], ["a"])
    thread.put_blobs("3", "2", [append("b", [9])], ["a", "b"])
    assert thread.values("3") == {"a": [1], "b": [9]}


def test_a_sibling_never_contributes(thread):
    thread.put_blobs("2", "1", [append("a", ["left"])], ["a"])
    thread.put_blobs("3", "1", [append("a", ["right"])], ["a"])
    assert [thread.values(ts)["a"] for ts in "23"] == [[1, "left"], [1, "right"]]


def test_a_null_membership_prefers_legacy_only_at_the_top_level(thread):
    thread.put_blobs(
        "2", "1", [append("a", [3])], ["a"], checkpoint={"channel_values": {"a": "as stored", "z": 0}}
    )
    thread.put_blobs("9", None, [replace("n", 1)], None, checkpoint_ns="sub:1")
    assert thread.values("9", checkpoint_ns="sub:1") == {"n": 1}
    assert (thread.checkpoint("2")["source"], thread.values("2")) == ("blobs", {"a": [1, 3]})
    thread.put_blobs("3", "2", [], None)
    assert (thread.checkpoint("2")["source"], thread.values("2")) == ("legacy", {"a": "as stored", "z": 0})
    assert thread.checkpoint("3")["source"] == "blobs"
