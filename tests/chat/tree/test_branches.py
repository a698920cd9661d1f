import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from langchain_core.messages import AIMessage, HumanMessage

from chat.tree.conversation import Conversation
from tests.support import graphs
from tests.support.api import append, command, replace, said, texts
from tests.support.graphs import T, at, put, say
from workflows.models import Workflow

each_durability = pytest.mark.parametrize("durability", ["sync", "async", "exit"])


def counted(messages):
    return [(each["content"], each["alternative_count"]) for each in messages]


@each_durability
@pytest.mark.parametrize("builder", [graphs.echo, graphs.delta_echo], ids=["plain", "delta"])
def test_say_1_to_say_4(saver, api, durability, builder):
    graph = builder.compile(saver)
    say(graph, "Say 1", durability=durability)
    say(graph, "Say 2", durability=durability)
    thread = api.thread()
    fork = at(thread.message("Say 2")["parent_ts"])
    say(graph, "Say 3", fork, durability=durability)
    say(graph, "Say 4", fork, durability=durability)

    assert counted(thread.messages()) == [("Say 1", 0), ("1", None), ("Say 4", 2), ("4", None)]
    branches = thread.get("branches/", thread_ts=thread.message("Say 4")["thread_ts"])
    assert [counted(each["messages"]) for each in branches] == [
        [("Say 2", 2), ("2", None)],
        [("Say 3", 2), ("3", None)],
    ]
    assert thread.texts(head=branches[0]["fork_thread_ts"]) == ["Say 1", "1", "Say 2", "2"]
    assert thread.branches(thread.message("Say 1")) == []
    assert thread.get("branches/", 404, thread_ts="unknown")["code"] == "not_found"


@pytest.mark.parametrize("durability", ["sync", "async"])
def test_the_first_message_has_alternatives_and_so_has_an_alternative(saver, api, durability):
    graph = graphs.echo.compile(saver)
    for text in ("Say a", "Say b"):
        say(graph, text, durability=durability)
    thread = api.thread()
    first, second = (at(thread.message(text)["parent_ts"]) for text in ("Say a", "Say b"))
    say(graph, "Say c", second, durability=durability)
    say(graph, "Say z", first, durability=durability)

    [old] = thread.branches(thread.message("Say z"))
    assert counted(old["messages"]) == [("Say a", 1), ("a", None), ("Say c", 1), ("c", None)]
    assert [texts(each["messages"]) for each in thread.branches(old["messages"][2])] == [["Say b", "b"]]
    [cut] = thread.branches(thread.message("Say z"), page_size=1)
    assert (texts(cut["messages"]), cut["has_more"], cut["fork_thread_ts"]) == (
        ["Say a"],
        True,
        old["fork_thread_ts"],
    )
    nodes = thread.get("tree/")["nodes"]
    previews = {node["key"]: node["preview"] for node in nodes}
    parents = {node["preview"]: previews.get(node["parent_key"]) for node in nodes}
    assert parents == {
        "Say a": None,
        "a": "Say a",
        "Say b": "a",
        "b": "Say b",
        "Say c": "a",
        "c": "Say c",
        "Say z": None,
        "z": "Say z",
    }


def test_a_page_costs_the_same_queries_at_5000_messages(saver, api):
    costs = []
    for count in (500, 5000):
        config, messages = {"configurable": {"thread_id": count}}, []
        while len(messages) < count:
            messages += [
                (HumanMessage, AIMessage)[n % 2](f"m{n}", id=str(n))
                for n in range(len(messages), len(messages) + 250)
            ]
            config = put(saver, config, {"messages": messages})
        put(saver, config, {"messages": [*messages, HumanMessage("one")]})
        put(saver, config, {"messages": [*messages, HumanMessage("other")]})
        thread = api.thread(count)
        with CaptureQueriesContext(connection) as queries:
            assert len(thread.branches(thread.message("other"))) == 1
        costs.append(len(queries))
    assert costs[0] == costs[1] <= 22

    found, page = [], thread.get("messages/", page_size=1000)
    while (found := texts(page["results"]) + found) and page["next"]:
        page = api.client.get(page["next"]).json()
    assert found == [*(f"m{n}" for n in range(5000)), "other"]


def test_a_compaction_keeps_the_history_and_repeats_nothing(api):
    thread = api.create()
    summary = {
        "type": "human",
        "id": "s",
        "content": "so far",
        "additional_kwargs": {"lc_source": "summarization"},
    }
    thread.put("1", None, {"messages": said("a", "b", "c")})
    thread.put("2", "1", {"messages": [summary, *said("c")]})
    thread.put("3", "2", {"messages": [summary, *said("c", "d")]})
    assert thread.texts() == ["a", "b", "c", "so far", "d"]
    assert (thread.message("so far")["message_type"], thread.message("so far")["message_sub_type"]) == (
        "system",
        "summary",
    )


def test_a_rewrite_is_in_place_on_its_branch_unless_it_edits_the_newest_user_message(api):
    thread, (a, b, c) = api.create(), said("a", "b", "c")
    thread.put("1", None, {"messages": [a, b, c]})
    thread.put("2", "1", {"messages": [a, {**b, "content": "B"}, c]})
    assert counted(thread.messages()) == [("a", 0), ("B", None), ("c", 0)]
    assert thread.texts(head="1") == ["a", "b", "c"]
    thread.put("3", "1", {"messages": [a, b, {**c, "content": "C"}]})
    assert counted(thread.messages()) == [("a", 0), ("b", None), ("C", 1)]


def test_messages_without_ids_get_stable_ones_and_may_repeat(api):
    thread, yes = api.create(), {"role": "user", "content": "yes"}
    thread.put("1", None, {"messages": [yes]})
    thread.put("2", "1", {"messages": [yes, yes]})
    thread.put("3", "1", {"messages": [yes, yes]})
    before = thread.messages()
    assert counted(before) == [("yes", 0), ("yes", 0)]
    assert before[0]["message_id"] != before[1]["message_id"]
    command("reindex")
    assert thread.messages() == before


@pytest.mark.parametrize("with_ids", [True, False])
def test_gitlabs_log_shows_once_though_it_is_sent_again(api, with_ids):
    context = [{"id": "f", "category": "file", "content": "x", "metadata": {"n": 1}}]
    log = [
        {
            "message_type": kind,
            "content": kind,
            "message_id": kind if with_ids else None,
            "additional_context": context,
        }
        for kind in ("user", "agent", "request")
    ]
    thread, keys = api.create(), ["ui_chat_log", "messages"]
    thread.put_blobs("1", None, [replace("ui_chat_log", log[:1]), replace("messages", said("hidden"))], keys)
    thread.put_blobs("2", "1", [append("ui_chat_log", log[1:2])], keys)
    thread.put_blobs("3", "2", [replace("ui_chat_log", log), replace("messages", said("hidden"))], keys)
    assert [(each["message_type"], each["thread_ts"]) for each in thread.messages()] == [
        ("user", "1"),
        ("agent", "2"),
        ("request", "3"),
    ]
    assert thread.messages()[0]["additional_context"] == context


def test_a_read_that_began_before_the_first_message_sees_it(api):
    thread = api.create()
    conversation = Conversation(Workflow.objects.get())
    thread.put("1", None, {"messages": said("a")})
    assert [entry.message.content for entry in conversation.page(conversation.tip(), 10)] == ["a"]


def test_a_subgraphs_messages_are_not_the_conversation(saver, api):
    put(saver, T, {"messages": said("outer")})
    put(saver, {"configurable": {"thread_id": "t", "checkpoint_ns": "sub:1"}}, {"messages": said("inner")})
    assert api.thread().texts() == ["outer"]
    assert api.thread().get()["title"] == "outer"
