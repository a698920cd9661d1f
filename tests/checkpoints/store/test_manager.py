import json

import pytest

from checkpoints.models import CheckpointHeader
from tests.support import graphs
from tests.support.graphs import say
from threadfold.errors import NotFound
from workflows.models import Workflow

objects = CheckpointHeader.objects


def test_state_and_changes_are_what_the_api_gives(api, saver):
    say(graphs.nested_approval.compile(saver), "hi")
    thread, workflow = api.thread(), Workflow.objects.get()
    for checkpoint in thread.get("checkpoints/")["results"]:
        state = objects.state(workflow, checkpoint["thread_ts"], checkpoint_ns=checkpoint["checkpoint_ns"])
        assert json.loads(json.dumps(state)) == state == checkpoint["checkpoint"]["channel_values"]
    assert objects.state(workflow) == thread.get("trace/", thread="latest")["channel_values"]
    assert list(objects.state(workflow, channels=["messages", "other"])) == ["messages"]
    assert objects.changes(workflow) == thread.get("trace/")["channel_changes"]


def test_they_follow_a_branch_and_its_membership(api):
    thread = api.create()
    workflow = Workflow.objects.get()
    assert (objects.state(workflow), objects.changes(workflow)) == ({}, {})
    thread.put("1", None, {"x": [1], "dropped": 1})
    thread.put("2", "1", {"x": [1, 2]})
    thread.put("3", "1", {"x": [1, 3]})
    assert objects.state(workflow, "2") == {"x": [1, 2]}
    assert [each["value"] for each in objects.changes(workflow, "2")["x"]] == [[1], [2]]
    with pytest.raises(NotFound, match="no checkpoint 4"):
        objects.state(workflow, "4")
