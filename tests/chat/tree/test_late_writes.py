"""A `DeltaChannel`'s messages are pending writes, which a client may store after the child checkpoint."""

import json

import pytest

from tests.support.api import packed, said
from tests.support.graphs import at
from workflows.models import Workflow

pytestmark = pytest.mark.postgres


def put_delta(thread, thread_ts, parent_ts):
    checkpoint = {"channel_values": {}, "channel_versions": {"messages": int(thread_ts)}}
    metadata = {"counters_since_delta_snapshot": {"messages": [1, 1]}}
    thread.put(thread_ts, parent_ts, {}, checkpoint=checkpoint, metadata=metadata)


@pytest.fixture(params=["REST", "saver"])
def write(request, saver):
    def post(thread, thread_ts, task, messages):
        if request.param == "saver":
            return saver.put_writes(at(thread_ts), [("messages", messages)], task)
        data = {"write_type": "json", "data": packed(json.dumps(messages).encode())}
        writes = [{"task": task, "idx": 0, "channel": "messages", **data}]
        return thread.post("checkpoint_writes_batch/", {"thread_ts": thread_ts, "checkpoint_writes": writes})

    return post


def test_messages_appear_when_their_writes_follow_the_child(api, write):
    thread, (a, b, c) = api.create(thread_id="t"), said("apple", "berry", "cherry")
    thread.put("1", None, {})
    put_delta(thread, "2", "1")
    put_delta(thread, "3", "2")
    write(thread, "2", "first", [b])
    assert thread.texts() == ["berry"]
    assert api.get("workflows/", search="apple")["results"] == []
    write(thread, "1", "first", [a])
    write(thread, "2", "second", [c])
    assert thread.texts() == ["apple", "berry", "cherry"]
    assert len(api.get("workflows/", search="apple")["results"]) == 1


def test_other_late_writes_leave_the_tree_alone(api, write):
    thread = api.create(thread_id="t")
    thread.put("1", None, {})
    thread.put("2", "1", {"messages": said("a")})
    write(thread, "1", "task", said("a"))
    write(thread, "2", "task", said("b"))
    put_delta(thread, "3", "2")
    write(thread, "2", "task", said("b"))  # sent again
    assert not Workflow.objects.get().index_stale
