"""What reading the tree costs, in queries, rows and calls."""

import sys

import pytest
from django.db import connection
from django.db.models.signals import post_init
from django.test.utils import CaptureQueriesContext
from langgraph.types import Overwrite

from chat.models import MessageRevision
from chat.tree.conversation import Conversation
from tests.support.api import command, packed, said
from tests.support.graphs import at, echo, put, say
from tests.support.histories import agent, user
from tests.support.pausing import chain
from threadfold.errors import Invalid
from workflows.models import Workflow


def with_forks(saver, api, count, *, rewriting):
    """One reply with `count` sibling forks after it, each of which may also rewrite the reply."""
    name = f"{count} forks"
    trunk = [user("Q", id="q"), agent("A", id="a")]
    root = put(saver, {"configurable": {"thread_id": name}}, {"messages": trunk})
    for n in range(count):
        fork = [*trunk, user(f"U{n}", id=f"u{n}")]
        config = put(saver, root, {"messages": [*fork, agent("draft", id=f"r{n}")]})
        if rewriting:
            put(saver, config, {"messages": [*fork, agent(f"R{n}", id=f"r{n}")]})
    return api.thread(name)


def calls(function):
    """How many functions, Python's or built in, run inside one."""
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += event in ("call", "c_call")

    sys.setprofile(note)
    try:
        function()
    finally:
        sys.setprofile(None)
    return count


def test_the_tree_costs_in_proportion_to_its_sibling_forks(saver, api):
    few, many = (with_forks(saver, api, count, rewriting=False) for count in (30, 300))
    few.get("tree/")
    assert calls(lambda: many.get("tree/")) <= 10 * calls(lambda: few.get("tree/"))


def test_branches_load_each_rewrite_once(saver, api):
    thread, loaded = with_forks(saver, api, 30, rewriting=True), []
    newest = thread.message("U29")

    def note(instance, **_):
        loaded.append(instance.pk)

    post_init.connect(note, sender=MessageRevision)
    found = thread.branches(newest)
    post_init.disconnect(note, sender=MessageRevision)
    assert [each["messages"][1]["content"] for each in found] == [f"R{n}" for n in range(29)]
    assert len(loaded) == len(set(loaded))


def test_a_stale_tree_is_rebuilt_by_its_first_reader_only(api):
    api.create().put("1", None, {"messages": said("a")})
    Workflow.objects.update(index_stale=True)
    first, second = Workflow.objects.get(), Workflow.objects.get()
    Conversation(first)
    with CaptureQueriesContext(connection) as queries:
        conversation = Conversation(second)
    assert not any("DELETE" in query["sql"] for query in queries)
    assert Workflow.objects.get().generation == first.generation
    assert [entry.message.content for entry in conversation.page(conversation.tip(), 9)] == ["a"]


def test_a_question_that_reaches_a_stale_tree_still_sets_the_status(api):
    thread, arguments = api.create(), {"question": "Which?", "options": ["a", "b"]}
    question = {
        "message_type": "agent",
        "message_sub_type": "clarification_question",
        "tool_info": {"args": arguments},
    }
    thread.put("1", None, {"messages": said("a")})
    for number in (2, 3):
        Workflow.objects.update(index_stale=True)
        thread.put(str(number), str(number - 1), {"messages": [*said("a"), question]})
        assert thread.status == "input_required"
    thread.put("4", "3", {"messages": [*said("a"), question, user("b")]})
    assert (thread.status, thread.texts()) == ("idle", ["a", "", "b"])


def post_writes(thread, thread_ts, status=201, **by_task):
    writes = [
        {"task": task, "idx": 0, "channel": "messages", "write_type": "json", "data": packed(messages)}
        for task, messages in by_task.items()
    ]
    return thread.post(
        "checkpoint_writes_batch/", {"thread_ts": thread_ts, "checkpoint_writes": writes}, status
    )


def post_delta_step(thread, number, status=201):
    checkpoint = {"channel_values": {}, "channel_versions": {"messages": number}}
    metadata = {"counters_since_delta_snapshot": {"messages": [number, number]}}
    return thread.put(str(number), str(number - 1), {}, status, checkpoint=checkpoint, metadata=metadata)


def test_a_delta_channels_writes_are_held_to_the_limit_on_new_messages(api, settings):
    settings.THREADFOLD_MAX_NEW_MESSAGES = 3
    thread = api.create()
    thread.put("1", None, {})
    post_writes(thread, "1", one=said(*"abc"))
    post_delta_step(thread, 2)
    post_writes(thread, "2", one=said(*"defg"))
    post_writes(thread, "2", two=said(*"hij"))
    assert "3 messages" in post_delta_step(thread, 3, 400)["detail"]
    settings.THREADFOLD_MAX_NEW_MESSAGES = 1
    command("reindex")
    assert thread.texts() == ["a", "b", "c"]


def test_writes_that_come_after_their_checkpoints_child_are_held_to_it_too(api, saver, settings):
    settings.THREADFOLD_MAX_NEW_MESSAGES = 20
    thread, many = api.create(thread_id="t"), ["x"] * 21
    thread.put("1", None, {})
    post_delta_step(thread, 2)
    assert "20 messages" in post_writes(thread, "1", 400, one=many[:10], two=many[10:])["detail"]
    for written in (many, Overwrite(many), many * 4000):
        with pytest.raises(Invalid, match="20 messages"):
            saver.put_writes(at("1"), [("messages", written)], "task")
    saver.put_writes(at("1"), [("messages", many[:20])], "task")
    command("reindex")
    assert len(thread.texts()) == 20
    saver.put_writes(at("2"), [("messages", many)], "task")  # the whole list, as a subgraph returns it


def test_a_thread_can_be_copied_though_its_writes_repeat_more_messages_than_the_limit(api, saver, settings):
    settings.THREADFOLD_MAX_NEW_MESSAGES = 2
    graph = chain(echo.compile()).compile(saver)  # the subgraph writes the whole list
    for text in "ab":
        say(graph, text)
    settings.THREADFOLD_MAX_NEW_MESSAGES = 1
    saver.copy_thread("t", "copy")
    assert api.thread("copy").texts() == ["a", "a", "b", "b"]
