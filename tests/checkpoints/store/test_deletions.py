"""An outside agent that is running cannot bring back what was deleted."""

import threading
from datetime import timedelta

import pytest
from django.db.models import F
from langgraph.graph import START, MessagesState, StateGraph

from checkpoints.models import CheckpointWrite, Deletion
from checkpoints.savers import DjangoSaver
from checkpoints.store import removal
from tests.support import graphs
from tests.support.api import append, command, eventually, said
from tests.support.graphs import T, at, put, say
from tests.support.packing import pack_everything
from tests.support.rows import tables_with
from threadfold.errors import Deleted
from workflows.db.connections import with_db_connection, write_transaction
from workflows.models import Workflow


def delete_workflow(api):
    api.call("DELETE", api.thread().path, status=204)


def delete_packed_workflow(api):
    eventually(pack_everything)  # a workflow that has just been written to is not idle
    command("prune", "--older-than", 0)


def delete_branch(api):
    thread = api.thread()
    message = thread.message("swordfish")
    api.call("DELETE", f"{thread.path}branches/", status=204, thread_ts=message["thread_ts"])


@pytest.mark.parametrize(
    ("delete", "durability"),
    [
        (delete_workflow, "async"),
        (delete_workflow, "exit"),
        (delete_packed_workflow, "sync"),
        (delete_branch, "async"),
        (delete_branch, "exit"),
    ],
)
def test_a_running_agent_is_stopped(new_saver, api, delete, durability):
    def maybe_delete(state):
        if state["messages"][-1].content == "go on":
            with_db_connection(delete)(api)
        return {"messages": [("ai", state["messages"][-1].content)]}

    builder = StateGraph(MessagesState).add_node("first", maybe_delete).add_edge(START, "first")
    builder.add_sequence([("inner", graphs.echo.compile()), ("last", lambda state: state)])
    graph = builder.add_edge("first", "inner").compile(new_saver())
    say(graph, "hello")
    say(graph, "swordfish")
    with pytest.raises(Deleted, match="was deleted during this run"):
        say(graph, "go on", durability=durability)
    assert tables_with("swordfish") == set()
    assert Workflow.objects.exists() == (delete is delete_branch)

    say(graph, "afresh")
    assert "afresh" in api.thread().texts()


@pytest.mark.parametrize("refused_first", [True, False])
def test_what_a_run_stored_ahead_of_its_checkpoints_goes_too(new_saver, api, refused_first):
    """LangGraph never sends checkpoints 3 and 4, once 2 has been refused."""
    saver = new_saver()
    first = put(saver, T, {"said": "swordfish"}, id="1")
    delete_workflow(api)

    def refuse():
        with pytest.raises(Deleted):
            put(saver, first, {"said": "swordfish"}, id="2")

    def run_ahead():
        saver.put_writes(at("3"), [("said", "swordfish")], "task")
        subgraph = {"configurable": {"thread_id": "t", "checkpoint_ns": "inner:task"}}
        put(saver, subgraph, {"said": "swordfish"}, {"parents": {"": "4"}}, id="5")

    for act in (refuse, run_ahead) if refused_first else (run_ahead, refuse):
        act()
    assert (tables_with("swordfish"), Workflow.objects.count()) == (set(), 0)

    assert saver.get_tuple(T) is None
    saver.put_writes(at("6"), [("said", "afresh")], "task")
    assert len(saver.get_tuple(put(saver, T, {}, id="6")).pending_writes) == 1


def test_posts_that_continue_a_deleted_checkpoint_are_refused(api):
    old = api.create(thread_id="t")
    old.put("1", None, {"messages": said("hi")})
    old.put("2", "1", {"messages": said("hi", "swordfish")})
    delete_workflow(api)
    thread = api.create(thread_id="t")
    write = {"task": "a", "idx": 0, "channel": "c", "write_type": "json", "data": "MQ=="}
    refusals = [
        thread.put("3", "2", {"messages": said("hi", "swordfish", "more")}, 409),
        thread.put("4", "3", {"messages": said("hi", "swordfish", "more")}, 409),
        thread.put_blobs("3", "2", [append("messages", said("more"))], ["messages"], 409),
        thread.put("2", "1", {"messages": said("hi", "swordfish")}, 409),
        thread.post("checkpoint_writes_batch/", {"thread_ts": "2", "checkpoint_writes": [write]}, 409),
    ]
    assert [each["code"] for each in refusals] == ["deleted"] * 5

    thread.put("b", "a", {"messages": said("new", "late parent")})
    thread.put("a", None, {"messages": said("new")})
    assert thread.texts() == ["new", "late parent"]
    thread.put("3", "2", {}, 409)


def test_a_thread_can_be_written_or_copied_again_with_its_old_ids(saver):
    for _ in range(2):
        first = put(saver, T, {"n": 1}, id="1")
        saver.put_writes(at("2"), [("n", 3)], "task")
        put(saver, first, {"n": 2}, id="2")
        saver.copy_thread("t", "kept")
        saver.delete_thread("t")
    saver.copy_thread("kept", "t")
    saver.put_writes(at("2"), [("n", 4)], "another")
    put(saver, at("2"), {"n": 3}, id="3")
    assert len(list(saver.list(T))) == 3


def test_a_deletion_concerns_only_its_own_thread_and_is_forgotten_in_time(saver, django_user_model):
    put(saver, T, {"n": 1}, id="1")
    saver.delete_thread("t")
    bob = django_user_model.objects.create_user("bob")
    put(DjangoSaver(bob), at("1"), {"n": 2})
    put(saver, at("1", "other"), {"n": 2})
    Deletion.objects.update(deleted_at=F("deleted_at") - timedelta(days=31))
    bob.delete()
    saver.delete_thread("other")
    assert Deletion.objects.count() == 1
    put(saver, at("1"), {"n": 2})


def test_pruning_does_not_stop_an_agent(saver):
    first = put(saver, T, {"n": 1})
    put(saver, first, {"n": 2})
    saver.prune(["t"])
    saver.put_writes(first, [("n", 2)], "task")
    assert CheckpointWrite.objects.count() == 1


def test_a_pending_write_that_waits_for_a_deletion_is_refused(saver):
    config, errors = put(saver, T, {"n": 1}), []

    def write():
        with pytest.raises(Deleted) as error:
            saver.put_writes(config, [("n", "swordfish")], "task")
        errors.append(error)

    writer = threading.Thread(target=write)
    with write_transaction():
        workflow = Workflow.objects.locked(Workflow.objects.get().pk)
        removal.remove_rows(workflow, [workflow.headers.get().pk])
        writer.start()
        writer.join(0.3)
    writer.join()
    assert (len(errors), CheckpointWrite.objects.count()) == (1, 0)
