import asyncio
import math
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from checkpoints.models import CheckpointBlob, CheckpointWrite
from checkpoints.savers import DjangoSaver
from tests.support import graphs
from tests.support.graphs import T, at, put, say
from threadfold.cache import Cache, cache
from threadfold.errors import CheckpointConflict, Invalid, RemovalRefused
from workflows.db.statements import query


def values(saver, config=T):
    return saver.get_tuple(config).checkpoint["channel_values"]


def blob_bytes():
    return sum(len(data) for data in CheckpointBlob.objects.values_list("data", flat=True))


def test_two_forks_with_the_same_version_keep_their_own_values(new_saver):
    saver = new_saver()
    root = put(saver, T, {"x": ["root"]})
    forks = {name: put(saver, root, {"x": ["root", name]}, channel_versions={"x": 2}) for name in "ab"}
    assert [values(new_saver(), config)["x"] for config in forks.values()] == [["root", "a"], ["root", "b"]]


def test_pending_writes_may_come_before_their_checkpoint(new_saver):
    saver, thread_ts = new_saver(), str(uuid6())
    saver.put_writes(at(thread_ts), [("x", 1), ("y", [2])], "task")
    assert saver.get_tuple(T) is None
    put(saver, T, {}, id=thread_ts)
    assert saver.get_tuple(T).pending_writes == [("task", "x", 1), ("task", "y", [2])]


@pytest.mark.parametrize(
    "value", ["a\0b", "\ud800", math.nan, math.inf, b"\xff\0", 2**64 - 1, 10**40, {"\0": {1, 2}}], ids=ascii
)
def test_what_the_serialiser_accepts_round_trips_and_shows_as_json(new_saver, api, value):
    serde = JsonPlusSerializer(pickle_fallback=True)
    expected = serde.loads_typed(serde.dumps_typed(value))
    config = put(
        new_saver(serde=serde), T, {"x": value, "list": [value], "messages": [value]}, {"note": value}
    )
    read = new_saver(serde=serde).get_tuple(config)
    assert repr(read.checkpoint["channel_values"]) == repr(
        {"x": expected, "list": [expected], "messages": [expected]}
    )
    assert repr(read.metadata["note"]) == repr(expected)
    for route in ("checkpoints/", "trace/", "messages/", "tree/", "export/"):
        assert api.thread().get(route)


@pytest.mark.parametrize("key", ["a.b", 'say "hi"', "it's", "$[0]", "a__b"])
def test_a_metadata_filter_takes_any_key(new_saver, key):
    saver = new_saver()
    wanted = put(saver, T, {}, {key: 1})
    put(saver, wanted, {}, {key: 2, "a": {"b": 1}})
    assert [each.config for each in saver.list(T, filter={key: 1})] == [wanted]


def test_a_namespace_may_be_thousands_of_characters(new_saver):
    config = {"configurable": {"thread_id": "t", "checkpoint_ns": os.urandom(4000).hex()}}
    new_saver().put_writes(put(new_saver(), config, {"x": 1}), [("x", 2)], "task")
    assert new_saver().get_tuple(config).pending_writes == [("task", "x", 2)]
    with pytest.raises(Invalid, match="8,192"):
        put(new_saver(), {"configurable": {"thread_id": "t", "checkpoint_ns": "n" * 8193}}, {})


@pytest.mark.never_packed
def test_connections_do_not_pile_up(saver):
    def connections():
        if connection.vendor == "sqlite":
            return len(os.listdir("/dev/fd"))
        return query("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")[0][0]

    graph, before = graphs.echo.compile(saver), connections()
    for n in range(100):
        say(graph, "hi", {"configurable": {"thread_id": n}})
        asyncio.run(graph.ainvoke({"messages": ["again"]}, {"configurable": {"thread_id": str(n)}}))
    assert connections() <= before + 12
    assert len(graph.get_state({"configurable": {"thread_id": 99}}).values["messages"]) == 4


def test_a_change_in_place_is_stored_even_where_equality_misses_it(new_saver):
    saver, message = new_saver(), AIMessage("a", id="1", additional_kwargs={"x": 1})
    first = put(saver, T, {"messages": [message]})
    message.additional_kwargs["x"] = True
    second = put(saver, first, {"messages": [message]})
    assert [repr(values(saver, each)["messages"][0].additional_kwargs["x"]) for each in (first, second)] == [
        "1",
        "True",
    ]


def test_a_list_of_messages_may_hold_anything_and_change_anywhere(saver):
    class Custom(AIMessage):
        pass

    dated = AIMessage("dated", additional_kwargs={"on": date(2020, 1, 1)})
    config, first = T, HumanMessage("a")
    for messages in (
        [first],
        [first, dated],
        [first, "text", dated],
        [first, Custom("a")],
        [AIMessage("a")],
        [first],
    ):
        for _ in range(2):
            dated.additional_kwargs["on"] += timedelta(days=1)
            config = put(saver, config, {"messages": messages})
            assert repr(values(saver)["messages"]) == repr(
                saver.serde.loads_typed(saver.serde.dumps_typed(messages))
            )


def test_changing_what_was_read_changes_no_later_read(new_saver):
    saver = new_saver()
    put(saver, T, {"messages": [AIMessage("a", id="1", additional_kwargs={"k": []})]})
    values(saver)["messages"][0].additional_kwargs["k"].append("stray")
    assert values(saver)["messages"][0].additional_kwargs == {"k": []}


@pytest.mark.parametrize("encrypted", [False, True])
def test_an_append_an_edit_and_a_fork_cost_only_their_change(new_saver, encrypted):
    options = {"serde": EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16)} if encrypted else {}
    messages = [HumanMessage(os.urandom(500).hex(), id=str(n)) for n in range(100)]
    root = put(new_saver(**options), T, {"messages": messages, "history": {"agent": messages}})
    for changed in (
        [*messages, AIMessage("x")],
        [*messages[:50], AIMessage("x"), *messages[51:]],
        messages[10:],
    ):
        before = blob_bytes()
        cache.clear()
        config = put(new_saver(**options), root, {"messages": changed, "history": {"agent": changed}})
        assert blob_bytes() - before < 800
        assert values(new_saver(**options), config) == {"messages": changed, "history": {"agent": changed}}


@pytest.mark.never_packed
def test_a_step_at_any_length_costs_the_same_queries_and_bytes(saver, django_assert_num_queries):
    postgres, messages, config = connection.vendor == "postgresql", [], T
    for count in (10, 1000):
        messages += [HumanMessage(f"Message {n}", id=str(uuid6())) for n in range(count)]
        config, before = put(saver, config, {"messages": messages}), blob_bytes()
        messages.append(AIMessage("You can use the following information.", id=str(uuid6())))
        with django_assert_num_queries(4 if postgres else 7):  # with BEGIN and COMMIT
            config = put(saver, config, {"messages": messages})
        assert blob_bytes() - before < 100
        with django_assert_num_queries(1):
            assert saver.get_tuple(T).checkpoint["channel_values"] == {"messages": messages}
        with django_assert_num_queries(1 if postgres else 5):
            saver.put_writes(config, [("messages", [messages[-1]]), ("branch:to:next", None)], "task")
        with CaptureQueriesContext(connection) as queries:
            assert len(saver.get_tuple(config).pending_writes) == 2
        # The 1,000 came in one step and are in chunks, which take a query for each level of groups.
        assert len(queries) in ({4} if count == 10 else {5, 6, 7})
    assert CheckpointWrite.objects.count() == 2


def test_a_trigger_is_kept_once_however_its_task_is_sent_again(new_saver):
    saver, writes = new_saver(), [("x", 1), ("branch:to:a", None), ("branch:to:b", None)]
    config = put(saver, T, {})
    for count in (1, 2, 3, 3):
        saver.put_writes(config, [("x", count), *writes[1:count]], "task")
        assert saver.get_tuple(config).pending_writes == [("task", *write) for write in writes[:count]]


def test_encrypted_values_show_as_placeholders(saver, api):
    serde = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16)
    say(graphs.echo.compile(DjangoSaver(api.user, serde=serde)), "a secret")
    assert "a secret" not in str(api.thread().get("checkpoints/"))
    assert ["cannot read" in text for text in api.thread().texts()] == [True, True]


@pytest.mark.never_packed
def test_a_sliding_window_keeps_the_fold_short(saver):
    config, window = T, []
    for _ in range(300):
        window = [*window[-4:], os.urandom(200).hex()]
        config = put(saver, config, {"x": window})
    actions = list(CheckpointBlob.objects.order_by("-pk").values_list("action", flat=True))
    assert actions.index(CheckpointBlob.Action.REPLACE) < 30
    assert actions.count(CheckpointBlob.Action.REPLACE) < 20
    assert values(saver) == {"x": window}


def test_the_same_id_with_other_values_is_refused(new_saver):
    saver, thread_ts = new_saver(), str(uuid6())
    put(saver, T, {"x": 1}, id=thread_ts)
    with pytest.raises(CheckpointConflict):
        put(saver, T, {"x": 2}, id=thread_ts)
    assert values(saver) == {"x": 1}


def test_a_resumed_graph_does_not_fire_start_again(new_saver):
    fired = []
    builder = (
        StateGraph(MessagesState).add_node("first", lambda state: fired.append(1)).add_edge(START, "first")
    )
    builder.add_node("inner", graphs.approval.compile()).add_edge("first", "inner")
    say(builder.compile(new_saver()), "hi")
    assert "__start__" not in values(new_saver())
    result = builder.compile(new_saver()).invoke(Command(resume="yes"), T)
    assert [each.content for each in result["messages"]] == ["hi", "You said yes"]
    assert fired == [1]


def test_owners_do_not_share_a_thread_id(saver, django_user_model):
    other = DjangoSaver(django_user_model.objects.create_user("bob"))
    put(saver, T, {"x": 1})
    assert other.get_tuple(T) is None
    assert list(other.list(None)) == []
    other.delete_thread("t")
    assert values(saver) == {"x": 1}


def test_removing_a_checkpoint_leaves_its_descendants_readable(new_saver, api):
    saver, config, messages = new_saver(), T, []
    for run in "abc":
        messages.append(HumanMessage(run, id=run))
        config = put(saver, config, {"messages": messages}, {"run_id": run})
    saver.delete_for_runs(["a", "b"])
    assert [each.checkpoint["channel_values"] for each in saver.list(T)] == [{"messages": messages}]
    assert api.thread().texts() == ["a", "b", "c"]
    assert values(saver, put(saver, config, {"messages": messages[:1]})) == {"messages": messages[:1]}


def test_pruning_keeps_each_subgraphs_newest_checkpoint(new_saver):
    graph = graphs.nested_approval.compile(new_saver())
    say(graph, "hi")
    new_saver().prune(["t"])
    assert sorted(bool(each.config["configurable"]["checkpoint_ns"]) for each in new_saver().list(T)) == [
        False,
        True,
    ]
    assert graph.invoke(Command(resume="yes"), T)["messages"][-1].content == "You said yes"


def test_a_removal_that_would_empty_a_delta_channel_is_refused(new_saver):
    graph = graphs.delta_echo.compile(new_saver())
    say(graph, "Say 1")
    with pytest.raises(RemovalRefused, match="DeltaChannel"):
        new_saver().prune(["t"])
    new_saver().copy_thread("t", "copy")
    for thread_id in ("t", "copy"):
        assert len(graph.get_state({"configurable": {"thread_id": thread_id}}).values["messages"]) == 2


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_delta_channels_history_is_what_langgraph_would_walk(new_saver, durability):
    saver = new_saver()
    graph = graphs.delta_echo.compile(saver)
    for n in range(6):
        result = graph.invoke({"messages": [HumanMessage(f"Say {n}")]}, T, durability=durability)
    assert graph.get_state(T).values == result
    for each in saver.list(T):
        asked = {"config": each.config, "channels": ["messages"]}
        assert saver.get_delta_channel_history(**asked) == BaseCheckpointSaver.get_delta_channel_history(
            saver, **asked
        )


def test_many_threads_may_create_one_workflow_at_once(saver):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: put(saver, T, {"x": n}), range(8)))
    assert sorted(each.checkpoint["channel_values"]["x"] for each in saver.list(T)) == list(range(8))


def test_the_cache_stays_under_its_bound():
    small = Cache(100_000)
    for n in range(1000):
        small.keep(n, "value", 9000)
    assert [n for n in range(1000) if small.take(n)] == list(range(991, 1000))


def test_a_cached_read_is_never_stale(saver, monkeypatch):
    def read():
        found = saver.get_tuple(T)
        return found and (found.checkpoint["channel_values"], found.metadata, found.pending_writes)

    def in_another_process(write):
        with monkeypatch.context() as patch:
            for name in ("keep", "take"):
                patch.setattr(cache, name, lambda *_: None)
            return write()

    first = put(saver, T, {"n": [1]}, id="1")
    read()[0]["n"].append("changed by the caller")
    assert read() == ({"n": [1]}, {}, [])
    in_another_process(lambda: saver.put_writes(first, [("n", 2)], "task"))
    assert read() == ({"n": [1]}, {}, [("task", "n", 2)])
    in_another_process(lambda: put(saver, first, {"n": [2]}, id="2"))
    assert read() == ({"n": [2]}, {}, [])
    put(saver, at("2"), {"n": [3]}, id="3")
    in_another_process(lambda: put(saver, at("2"), {"n": [3]}, {"note": "new"}, id="3"))
    assert read() == ({"n": [3]}, {"note": "new"}, [])
    saver.delete_thread("t")
    assert read() is None


def test_replaced_metadata_is_found_by_its_new_value(saver, api):
    for name in ("ann", "ben"):
        put(saver, T, {"n": 1}, {"user_id": name}, id="1")
        assert len(api.get("workflows/", **{"metadata.user_id": name})["results"]) == 1


@pytest.mark.never_packed
def test_runs_that_start_from_the_same_snapshot_fold_it_once(saver):
    def seed(config):
        sent = []
        with connection.execute_wrapper(lambda execute, sql, *rest: sent.append(sql) or execute(sql, *rest)):
            found = saver.get_delta_channel_history(config=config, channels=["log"])["log"]["seed"]
        return found, any("checkpointblob" in sql for sql in sent)

    first = put(saver, put(saver, T, {"log": ["a"]}), {})
    second = put(saver, first, {})
    later = put(saver, put(saver, second, {"log": ["a", "b"]}), {})
    assert [seed(each) for each in (first, second, later, first)] == [
        (["a"], True),
        (["a"], False),
        (["a", "b"], True),
        (["a"], True),
    ]
