"""The guards of the saver that hosted runs use."""

from dataclasses import dataclass

import pytest
from langchain_core.messages import HumanMessage

from chat.agents.registry import graph_for
from chat.engine.lease import RunEnded
from chat.engine.saver import RunStore
from chat.engine.spec import RunSpec
from chat.models import Run
from checkpoints.models import CheckpointHeader, CheckpointWrite
from tests.support.graphs import T, at, put


@dataclass
class Undeclared:
    amount: int


def test_a_cancelled_run_writes_nothing_more(api, monkeypatch):
    monkeypatch.setattr("chat.engine.dispatch.dispatch", lambda run_id: None)
    thread = api.create(thread_id="t")
    run_id = thread.post("messages/", {"content": "hi"}, 202)["run_id"]
    run = Run.objects.get()
    saver = RunStore(run, RunSpec.of(run), graph_for("chat")).graph.checkpointer
    config = put(saver, at(run.start_ts), {"messages": []})
    saver.put_writes(config, [("messages", [])], "early")
    stored = (CheckpointHeader.objects.count(), CheckpointWrite.objects.count())

    thread.post(f"runs/{run_id}/cancel/", status=200)
    with pytest.raises(RunEnded):
        put(saver, config, {"messages": []})
    with pytest.raises(RunEnded):
        saver.put_writes(config, [("messages", [])], "late")
    assert (CheckpointHeader.objects.count(), CheckpointWrite.objects.count()) == stored == (3, 1)


def test_a_class_that_the_state_does_not_declare_is_refused(host, saver):
    thread = host("budgeting")
    put(saver, T, {"messages": [HumanMessage("hi", id="1")], "budget": Undeclared(5)})
    refusal = thread.say("go", 409)
    assert (refusal["code"], "Undeclared" in refusal["detail"]) == ("not_resumable", True)
    assert (CheckpointHeader.objects.count(), Run.objects.count()) == (1, 0)
