"""Each of these fails if its guard is taken out of the store."""

import asyncio
import random

import pytest
from asgiref.sync import async_to_sync
from django.db import transaction
from django.db.transaction import TransactionManagementError
from langgraph.graph import START, MessagesState, StateGraph

from checkpoints.models import CheckpointChunk, CheckpointHeader, CheckpointWrite
from checkpoints.savers import DjangoSaver
from checkpoints.store import quota
from checkpoints.store.chunks import uploads
from checkpoints.store.reader import Reader
from tests.support import graphs
from tests.support.graphs import T, at, put, say
from tests.support.packing import pack_everything
from threadfold import RemoteSaver, upload
from threadfold.errors import BrokenChain, CheckpointConflict, Invalid, TooLarge
from workflows.db.connections import with_db_connection
from workflows.models import Workflow

CALLS = {
    "get_tuple": lambda saver: saver.get_tuple(T),
    "list": lambda saver: list(saver.list(T)),
    "list all": lambda saver: list(saver.list(None)),
    "list by metadata": lambda saver: list(saver.list(None, filter={"run_id": "run"})),
    "delete_for_runs": lambda saver: saver.delete_for_runs(["run"]),
    "prune": lambda saver: saver.prune(["t"]),
    "delete_thread": lambda saver: saver.delete_thread("t"),
    "copy_thread": lambda saver: saver.copy_thread("t", "copy"),
    "put_writes": lambda saver: saver.put_writes(at("2"), [("n", 3)], "task"),
    "put": lambda saver: put(saver, at("2"), {"n": 3}) and None,
}


@pytest.mark.parametrize("packed", [False, True])
def test_no_call_reaches_another_owners_thread(saver, django_user_model, packed):
    put(saver, put(saver, T, {"n": 1}, {"run_id": "run"}, id="1"), {"n": 2}, {"run_id": "run"}, id="2")
    before = list(saver.list(None))
    bob = DjangoSaver(django_user_model.objects.create_user("bob"))
    for name, call in CALLS.items():
        if packed:
            pack_everything()
        assert not call(bob), name
        assert list(saver.list(None)) == before, name


def test_a_reader_and_an_upload_see_only_their_own_workflow(saver, django_user_model):
    config = put(saver, T, {"large": random.Random(0).randbytes(9000)})
    saver.put_writes(config, [("n", 1)], "task")
    header, bob = CheckpointHeader.objects.get(), django_user_model.objects.create_user("bob")
    assert uploads.lacking(bob.pk, "t", [bytes(CheckpointChunk.objects.earliest("number").digest)]) == [0]
    other = Reader(Workflow.objects.create(owner=bob))
    assert other.by_id([header.pk]) == {}
    with pytest.raises(BrokenChain, match="missing"):
        other.written({CheckpointWrite.objects.get().pk: header})


def writing(saver, config=T, channel="n", value=1, task="task"):
    saver.put_writes(
        {"configurable": {"checkpoint_id": "1", **config["configurable"]}}, [(channel, value)], task
    )


LONG_NAMESPACE = {"configurable": {"thread_id": "t", "checkpoint_ns": "n" * 8193}}
REFUSED = {
    "large state": (TooLarge, lambda saver: put(saver, T, {"a": "x" * 6000, "b": "x" * 6000})),
    "large metadata": (TooLarge, lambda saver: put(saver, T, {}, {"note": "x" * 12_000})),
    "large write": (TooLarge, lambda saver: writing(saver, value="x" * 12_000)),
    "many channels": (Invalid, lambda saver: put(saver, T, dict.fromkeys("abcd", 1))),
    "many messages": (Invalid, lambda saver: put(saver, T, {"messages": [*"abcd"]})),
    "long thread_id": (Invalid, lambda saver: put(saver, at(None, "t" * 256), {})),
    "long namespace": (Invalid, lambda saver: put(saver, LONG_NAMESPACE, {})),
    "long id": (Invalid, lambda saver: put(saver, T, {}, id="1" * 2000)),
    "empty id": (Invalid, lambda saver: put(saver, T, {}, id="")),
    "long parent": (Invalid, lambda saver: put(saver, at("1" * 2000), {})),
    "own parent": (Invalid, lambda saver: put(saver, at("1"), {}, id="1")),
    "NUL in a channel": (Invalid, lambda saver: put(saver, T, {"a\0": 1})),
    "write, long thread_id": (Invalid, lambda saver: writing(saver, at("1", "t" * 256))),
    "write, long namespace": (Invalid, lambda saver: writing(saver, LONG_NAMESPACE)),
    "write, long id": (Invalid, lambda saver: writing(saver, at("1" * 2000))),
    "write, no id": (Invalid, lambda saver: writing(saver, at(None))),
    "write, long task": (Invalid, lambda saver: writing(saver, task="t" * 2000)),
    "write, NUL in a channel": (Invalid, lambda saver: writing(saver, channel="a\0")),
    "get, NUL": (Invalid, lambda saver: saver.get_tuple(at("\0"))),
    "list, NUL": (Invalid, lambda saver: list(saver.list(None, before=at("\0")))),
    "delete, NUL": (Invalid, lambda saver: saver.delete_thread("\0")),
}


@pytest.mark.parametrize(("error", "call"), REFUSED.values(), ids=REFUSED)
def test_past_a_limit_nothing_is_stored(saver, settings, error, call):
    settings.THREADFOLD_MAX_CHECKPOINT_BYTES = 10_000
    settings.THREADFOLD_MAX_CHANNELS = settings.THREADFOLD_MAX_NEW_MESSAGES = 3
    with pytest.raises(error):
        call(saver)
    assert not Workflow.objects.exists()


@pytest.mark.parametrize("cause", ["conflict", "quota", "channels"])
def test_a_refused_upload_leaves_no_chunks(api, url, settings, monkeypatch, cause):
    monkeypatch.setattr(upload, "_MOST_IN_ONE_CALL", 50_000)
    monkeypatch.setattr(upload, "_BATCH_BYTES", 30_000)
    monkeypatch.setattr(quota, "_usages", {})
    saver, rng = RemoteSaver(url, api.token), random.Random(0)
    kept = {"large": rng.randbytes(10_000)}
    put(saver, T, kept, id="1")
    before = quota.stored_by(api.user.pk)
    settings.THREADFOLD_QUOTA_BYTES = 50_000 if cause == "quota" else 0
    settings.THREADFOLD_MAX_CHANNELS = 1 if cause == "channels" else 2
    error = {"conflict": CheckpointConflict, "quota": TooLarge, "channels": Invalid}[cause]
    with pytest.raises(error):
        put(
            saver,
            T if cause == "conflict" else at(None, "new"),
            {"a": 1, "b": rng.randbytes(200_000)},
            id="1",
        )
    assert (quota.stored_by(api.user.pk), Workflow.objects.count()) == (before, 1)
    put(saver, at("1"), kept)
    assert saver.get_tuple(T).checkpoint["channel_values"] == kept


RUNS = {
    "invoke": lambda graph: say(graph, "hi"),
    "asyncio.run": lambda graph: asyncio.run(graph.ainvoke({"messages": "hi"}, T)),
    "async_to_sync": lambda graph: async_to_sync(graph.ainvoke)({"messages": "hi"}, T),
}


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_a_graph_does_not_start_inside_a_transaction(saver, run):
    graph = graphs.echo.compile(saver)
    with transaction.atomic(), pytest.raises(TransactionManagementError, match="cannot run inside"):
        run(graph)
    assert not Workflow.objects.exists()
    assert len(run(graph)["messages"]) == 2


def test_state_can_be_read_and_updated_inside_a_transaction(saver):
    graph = graphs.echo.compile(saver)
    with transaction.atomic():
        graph.update_state(T, {"messages": "hi"})
        assert len(graph.get_state(T).values["messages"]) == 1

    @with_db_connection
    def node(state):
        with transaction.atomic():
            return graph.get_state(T).values

    outer = StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile(saver)
    assert len(say(outer, "hello", at(None, "outer"))["messages"]) == 2
