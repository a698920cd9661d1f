import json
import pickle
import sqlite3
import sys
import types
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from django.core.management import CommandError
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import TASKS
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

from chat.engine.auth import account_for
from chat.engine.store import OwnerStore
from chat.models import StoreItem
from checkpoints.models import CheckpointHeader
from checkpoints.savers import DjangoSaver
from checkpoints.transfer import json_rows, sources
from tests.checkpoints.transfer.json_saver import JsonRows, as_javascript
from tests.support import graphs
from tests.support.api import command, texts
from tests.support.graphs import T, put, say
from threadfold.values import item_of
from workflows.models import Workflow


@pytest.fixture
def source(theirs):
    theirs.setup()
    return theirs


def everything(saver):
    return {
        each.checkpoint["id"]: (*each[:4], sorted(map(repr, each.pending_writes)))
        for each in saver.list(None)
    }


def test_it_copies_forks_subgraphs_and_writes_and_they_resume(source, saver, api):
    graph = graphs.echo.compile(source)
    say(graph, "Say 1")
    fork = graph.get_state(T).config
    say(graph, "Say 2")
    say(graph, "Say 3", fork)
    waiting, delta = ({"configurable": {"thread_id": name}} for name in ("waiting", "delta"))
    say(graphs.nested_approval.compile(source), "hi", waiting)
    for n in range(4):
        say(graphs.delta_echo.compile(source), f"Say {n}", delta)
    before = everything(source)

    assert "Size before" in source.run_import()
    assert everything(saver) == everything(source) == before
    assert texts(api.thread().branches(api.thread().message("Say 3"))[0]["messages"]) == ["Say 2", "2"]
    assert api.thread("waiting").status == "input_required"
    assert (
        graphs.nested_approval.compile(saver).invoke(Command(resume="yes"), waiting)["messages"][-1].content
        == "You said yes"
    )
    assert len(say(graphs.delta_echo.compile(saver), "Say 4", delta)["messages"]) == 10
    assert api.thread("delta").texts() == [text for n in range(5) for text in (f"Say {n}", str(n))]
    assert api.thread().hosted_by().say("Say 5")["status"] == "succeeded"
    assert api.thread().texts() == ["Say 1", "1", "Say 3", "3", "Say 5", "5"]


def test_a_thread_waits_whatever_order_the_source_keeps_its_writes_in(user, api, tmp_path):
    with SqliteSaver.from_conn_string(f"{tmp_path}/old.db") as source:
        graph = graphs.approval.compile(source)
        say(graph, "hi")
        graph.invoke(Command(resume="yes"), T)
        say(graph, "again")
        source.conn.executescript(
            "ALTER TABLE writes RENAME TO indexed;"
            "CREATE TABLE writes AS SELECT * FROM indexed ORDER BY checkpoint_id DESC"
        )
    command("import_langgraph", f"sqlite:///{tmp_path}/old.db", "--user", "ada")
    assert api.thread().status == "input_required"


def test_a_second_run_copies_only_what_is_new(source, api):
    say(graphs.echo.compile(source), "Say 1")
    source.run_import()
    assert "Copied 0 checkpoints" in source.run_import()
    say(graphs.echo.compile(source), "Say 2")
    assert "Copied 3 checkpoints" in source.run_import()
    assert api.thread().texts() == ["Say 1", "1", "Say 2", "2"]


def test_it_needs_none_of_the_users_classes(source, user, api, monkeypatch):
    module = types.ModuleType("their_module")
    module.Order = type(
        "Order", (BaseModel,), {"__module__": "their_module", "__annotations__": {"size": int}}
    )
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "their_module", module)
        config = put(source, T, {"orders": [module.Order(size=3)], "messages": [HumanMessage("hi")]})
    source.run_import()
    assert api.thread().values(config["configurable"]["checkpoint_id"])["orders"] == [{"size": 3}]
    monkeypatch.setitem(sys.modules, "their_module", module)
    saver = DjangoSaver(user, serde=JsonPlusSerializer(allowed_msgpack_modules=[module.Order]))
    assert saver.get_tuple(T).checkpoint["channel_values"]["orders"] == [module.Order(size=3)]


def test_it_leaves_another_conversation_with_the_same_id_alone(source, saver):
    say(graphs.echo.compile(source), "theirs")
    put(saver, T, {"x": "ours"})
    with pytest.raises(CommandError, match="1 threads"):
        source.run_import()
    assert CheckpointHeader.objects.count() == 1


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("mysql://x", "must begin"),
        ("sqlite:///missing.db", "no file"),
        (f"sqlite:///{__file__}", "cannot be read"),
    ],
)
def test_it_names_what_is_wrong_with_a_source(user, url, cause):
    with pytest.raises(CommandError, match=cause):
        command("import_langgraph", url, "--user", "ada")


@pytest.mark.parametrize("dump_message", [dumpd, as_javascript])
def test_rows_of_json_show_and_resume(source, saver, api, dump_message):
    source.serde = JsonRows(dump_message)
    say(graphs.echo.compile(source), "Say 1")
    assert "Can be resumed by a Python graph" in source.run_import()
    assert everything(saver) == everything(source)
    assert api.thread().texts() == ["Say 1", "1"]
    assert len(say(graphs.echo.compile(saver), "Say 2")["messages"]) == 4
    assert api.thread().texts() == ["Say 1", "1", "Say 2", "2"]
    assert len(api.thread().get("tree/")["nodes"]) == 4


def test_it_names_the_classes_that_stand_in_the_way_of_resuming(source):
    source.serde = JsonRows(dumpd)
    order = {"lc": 2, "type": "constructor", "id": ["shop", "Order"], "kwargs": {"size": 3}}
    put(source, T, {"order": order, "messages": [HumanMessage("hi")]})
    report = source.run_import()
    assert "objects of shop.Order. Can be read, but resumed only with" in report
    assert "1 threads: 't'" in report


def test_json_that_was_copied_in_one_piece_is_still_equal(source, monkeypatch):
    source.serde = JsonRows(dumpd)
    say(graphs.echo.compile(source), "Say 1")
    with monkeypatch.context() as patch:
        patch.setattr(json_rows, "value", lambda data: item_of("json", json.dumps(data).encode()))
        source.run_import()
    assert "Delete the workflow here and import it again" in source.run_import()


def change_after_import(source, pairs):
    """A thread for each pair. Its one checkpoint has the first value here, and the second in the source."""
    checkpoint = {**empty_checkpoint(), "channel_versions": {"x": "1"}}

    def store(values):
        for number, value in enumerate(values):
            source.delete_thread(str(number))
            config = {"configurable": {"thread_id": str(number), "checkpoint_ns": ""}}
            source.put(config, {**checkpoint, "channel_values": {"x": [value]}}, {}, {"x": "1"})

    store(ours for ours, _ in pairs)
    source.run_import()
    store(theirs for _, theirs in pairs)


def test_a_copy_with_other_values_is_not_called_equal(source):
    change_after_import(source, [("a", "b"), ({1: "a"}, {"1": "a"}), (float("nan"), "NaN"), ({1}, [1])])
    with pytest.raises(CommandError, match="4 threads"):
        source.run_import()


def test_a_copy_with_keys_in_another_order_need_not_be_deleted(source):
    change_after_import(source, [({"a": 1, "b": 2}, {"b": 2, "a": 1})])
    report = source.run_import()
    assert "1 threads are equal" in report
    assert "Delete" not in report


def test_the_limit_on_a_posts_new_messages_does_not_apply(source, api, settings):
    settings.THREADFOLD_MAX_NEW_MESSAGES = 2
    graph = graphs.echo.compile(source)
    graph.invoke({"messages": [HumanMessage(text) for text in "abc"]}, T)  # a pending write has them too
    source.run_import()
    assert api.thread().texts() == ["a", "b", "c", "c"]


def test_it_keeps_the_dates_of_the_source(source, saver):
    config = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}
    for day in (1, 9):
        config = source.put(config, {**empty_checkpoint(), "ts": f"2024-03-0{day}T12:00:00+00:00"}, {}, {})
    for _ in range(2):
        source.run_import()
        dates = Workflow.objects.values_list("created_at", "updated_at").get()
        assert dates == (datetime(2024, 3, 1, 12, tzinfo=UTC), datetime(2024, 3, 9, 12, tzinfo=UTC))
    put(saver, config, {"x": "continued here"})
    active = Workflow.objects.get().updated_at
    source.run_import()
    assert Workflow.objects.get().updated_at == active


def test_it_copies_the_store_and_the_later_of_two_values_stays(source, user):
    ours = OwnerStore(user.pk)
    assert "store" not in source.run_import()
    with source.open_store() as store:
        store.setup()
        store.put(("memories", "ada"), "likes", {"tea": True})
        store.put(("memories",), "soon", {"gone": False}, ttl=60)
        store.put(("memories",), "expired", {"gone": True}, ttl=-1)
        report = source.run_import()
        assert "1 copied." in report
        assert "1 copied, and will no longer expire." in report
        assert {each.key for each in ours.search(())} == {"likes", "soon"}
        created = store.get(("memories", "ada"), "likes").created_at
        assert ours.get(("memories", "ada"), "likes").created_at == created.replace(
            tzinfo=created.tzinfo or UTC
        )

        store.put(("memories", "ada"), "likes", {"tea": False})
        ours.put(("memories",), "soon", {"changed": "here"})
        StoreItem.objects.filter(key="soon").update(updated_at=datetime.now(UTC) + timedelta(hours=1))
        source.run_import()
    assert [each.value for each in ours.search(())] == [{"changed": "here"}, {"tea": False}]


def test_each_thread_goes_to_its_identity_and_gets_its_graph(source, user, capsys):
    graph = graphs.echo.compile(source)
    for thread_id, owner in [("a", "ada"), ("b", "ben"), ("both", "ada"), ("both", "ben"), ("nobody", None)]:
        metadata = {"owner": owner, "graph_id": "helper"} if owner else {}
        say(graph, "hi", {"configurable": {"thread_id": thread_id}, "metadata": metadata})
    with source.open_store() as store:
        store.setup()
        store.put(("memories", "ben"), "likes", {"tea": True})
    with pytest.raises(CommandError, match="2 threads were"):
        command("import_langgraph", source.url, "--identity-key", "owner", "--identity-label", "2")
    errors = capsys.readouterr().err
    assert "'both': Its checkpoints differ in owner" in errors
    assert "'nobody': Its metadata has no owner. Pass --user" in errors
    source.delete_thread("both")
    source.run_import("--identity-key", "owner", "--identity-label", "2")
    assert set(Workflow.objects.values_list("thread_id", "owner", "agent", "external")) == {
        ("a", account_for("ada").pk, "helper", False),
        ("b", account_for("ben").pk, "helper", False),
        ("nobody", user.pk, "chat", True),
    }
    assert Workflow.objects.get(thread_id="b").metadata == {"owner": "ben", "graph_id": "helper"}
    assert StoreItem.objects.get().owner == account_for("ben")


def test_an_old_thread_imported_today_is_not_pruned_and_a_deleted_one_comes_back(source, saver, api):
    put(source, T, {"messages": [HumanMessage("hi")]}, ts="2023-03-01T12:00:00+00:00")
    for _ in range(2):
        source.run_import()
        command("prune", "--older-than", "90")
        assert api.thread().texts() == ["hi"]
        api.call("DELETE", f"workflows/{api.thread().id}/", None, 204)


def test_a_run_that_has_gone_on_here_keeps_its_later_question(source, saver):
    def ask_twice(state):
        return {"messages": [interrupt("First?") + interrupt("Second?")]}

    builder = StateGraph(MessagesState).add_node(ask_twice).add_edge(START, "ask_twice")
    say(builder.compile(source), "hi")
    source.run_import()
    builder.compile(saver).invoke(Command(resume="one"), T)
    source.run_import()
    assert [each.value for each in builder.compile(saver).get_state(T).interrupts] == ["Second?"]


def pause_in_sends_as_langgraph_0_4(source):
    """`SqliteSaver` had the `Send`s in a field, and `PostgresSaver` only in the parent's writes."""

    def work(item):
        return {"messages": [f"{item} {interrupt(item)}"]}

    builder = StateGraph(MessagesState).add_node(work)
    builder.add_conditional_edges(START, lambda state: [Send("work", "a"), Send("work", "b")])
    say(builder.compile(source), "hi")
    paused = source.get_tuple(T)
    sends = paused.checkpoint["channel_values"].pop(TASKS)
    del paused.checkpoint["channel_versions"][TASKS], paused.checkpoint["updated_channels"]
    old = {**paused.checkpoint, "v": 3, "pending_sends": sends if isinstance(source, SqliteSaver) else []}
    source.put(paused.parent_config, old, paused.metadata, {})
    return builder


def test_sends_that_langgraph_0_4_left_due_are_due_in_the_copy(source, saver, api):
    builder = pause_in_sends_as_langgraph_0_4(source)
    assert "1 threads are equal" in source.run_import()
    graph = builder.compile(saver)
    assert graph.get_state(T).next == builder.compile(source).get_state(T).next == ("work", "work")
    assert TASKS in api.thread().get("checkpoints/")["results"][0]["channel_keys"]
    answers = {each.id: "done" for each in graph.get_state(T).interrupts}
    resumed = graph.invoke(Command(resume=answers), T)
    assert [each.content for each in resumed["messages"]] == ["hi", "a done", "b done"]


def test_an_earlier_copy_without_its_sends_is_not_called_equal(source, monkeypatch, capsys):
    pause_in_sends_as_langgraph_0_4(source)
    with monkeypatch.context() as patch:
        patch.setattr(sources, "with_sends", lambda record, sends=None: record)
        source.run_import()
    if isinstance(source, SqliteSaver):  # that copy has them in its field, where LangGraph finds them
        assert "1 threads are equal" in source.run_import()
        return
    with pytest.raises(CommandError, match="1 threads"):
        source.run_import()
    assert "Copied earlier without the Sends" in capsys.readouterr().err


def test_a_copy_with_other_tasks_due_is_not_called_equal(source, capsys):
    say(graphs.echo.compile(source, interrupt_before=["agent"]), "hi")
    source.run_import()
    paused = source.get_tuple(T)
    paused.checkpoint["versions_seen"]["agent"] = paused.checkpoint["channel_versions"]
    source.put(paused.parent_config, paused.checkpoint, paused.metadata, {})
    with pytest.raises(CommandError, match="1 threads"):
        source.run_import()
    assert "the tasks that are due" in capsys.readouterr().err


def test_it_says_that_what_is_due_in_version_1_cannot_be_shown(source):
    put(source, T, {"messages": [HumanMessage("hi")], "draft": "draft"}, v=1)
    assert "What is due cannot be shown" in source.run_import()


def test_it_reads_the_oldest_schema(user, saver, api, tmp_path, capsys):
    def row(thread_id, thread_ts):
        messages = [dumpd(HumanMessage("Say 1", id="q")), dumpd(AIMessage("1", id="a"))]
        checkpoint = {
            "v": 1,
            "ts": "2024-05-01T10:00:00+00:00",
            "channel_values": {"messages": messages},
            "channel_versions": {"messages": 2},
            "versions_seen": {},
        }
        return thread_id, thread_ts, None, json.dumps(checkpoint).encode(), b'{"step": 1}'

    rows = [row("t", str(uuid6())), row("dated", "2024-05-01T10:00:00+00:00")]
    with closing(sqlite3.connect(tmp_path / "old.db")) as old, old:
        old.execute("CREATE TABLE checkpoints (thread_id, thread_ts, parent_ts, checkpoint, metadata)")
        old.execute("CREATE TABLE writes (thread_id, thread_ts, task_id, idx, channel, value)")
        old.executemany("INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?)", rows)
        old.execute("INSERT INTO writes VALUES ('t', ?, 'task', 0, 'note', '\"kept\"')", [rows[0][1]])
    report = command("import_langgraph", f"sqlite:///{tmp_path}/old.db", "--user", "ada")
    assert "not resumed: LangGraph now needs checkpoint ids that are UUIDs.\n  1 threads: 'dated'" in report
    assert api.thread("dated").texts() == ["Say 1", "1"]
    assert saver.get_tuple(T).pending_writes == [("task", "note", "kept")]
    assert len(say(graphs.echo.compile(saver), "Say 2")["messages"]) == 4

    with closing(sqlite3.connect(tmp_path / "old.db")) as old, old:
        old.execute("INSERT INTO checkpoints VALUES ('pickled', '1', NULL, ?, NULL)", [pickle.dumps({})])
    with pytest.raises(CommandError, match="1 threads"):
        command("import_langgraph", f"sqlite:///{tmp_path}/old.db", "--user", "ada")
    assert "stored whole as 'pickle'" in capsys.readouterr().err


def test_it_names_the_oldest_postgresql_schema(user, own_postgres):
    url = own_postgres.create(f"source_{uuid.uuid4().hex}")
    with psycopg.connect(url) as old:
        old.execute("CREATE TABLE checkpoints (thread_id text, checkpoint bytea, thread_ts timestamptz)")
    with pytest.raises(CommandError, match="thread_ts column"):
        command("import_langgraph", url, "--user", "ada")
