"""Every consumer says the same under every setting of the flags."""

import itertools

import pytest
from django.core import mail
from langgraph.checkpoint.memory import InMemorySaver

from chat.live.mail import notify, wait_until_sent
from checkpoints.models import CheckpointHeader
from tests.support import graphs
from tests.support.api import command, set_flag
from tests.support.graphs import T, calls, say
from workflows.flags import Flag
from workflows.models import Workflow

READ_FLAGS = [
    Flag.READ_INCREMENTAL,
    Flag.READ_API,
    Flag.READ_TRACE,
    Flag.READ_GRAPHQL,
    Flag.READ_NOTIFICATIONS,
]


@pytest.fixture(scope="module")
def history():
    """One real history with a fork and a question, to be stored in different ways under the same ids."""
    memory = InMemorySaver()
    graph = graphs.echo.compile(memory)
    say(graph, "Say 1")
    fork = graph.get_state(T).config
    say(graph, "Say 2")
    graphs.model.replies[:] = [
        calls(("clarification_question", {"question": "Which?", "options": ["A", "B"]}))
    ]
    say(graphs.asking.copy({"checkpointer": memory}), "Help", fork)
    return list(memory.list(T))[::-1]


def store(saver, history):
    for each in history:
        saver.put(each.parent_config or T, each.checkpoint, each.metadata, {})


def consumers(api, saver):
    thread = api.thread()
    checkpoints = thread.get("checkpoints/")["results"]
    sources = [each.pop("source") for each in checkpoints]
    query = "{duoWorkflowWorkflows {nodes {latestCheckpoint {duoMessages {content}}}}}"
    Workflow.objects.update(notify=True)
    notify(thread.id)
    wait_until_sent()
    return sources, {
        "checkpoints": checkpoints,
        "messages": thread.messages(),
        "branches": thread.branches(thread.message("Help")),
        "trace": thread.get("trace/"),
        "saver": saver.get_tuple(T),
        "graphql": api.client.post("/api/graphql", {"query": query}, "application/json").json()["data"],
        "mail": mail.outbox.pop().body.replace(f"/{thread.id}/", ""),
    }


@pytest.mark.slow
@pytest.mark.parametrize(("incremental", "only", "flipped"), list(itertools.product([True, False], repeat=3)))
def test_the_flags_change_only_the_source(api, saver, history, incremental, only, flipped):
    store(saver, history)
    _, expected = consumers(api, saver)
    assert "Which?" in expected["mail"]
    saver.delete_thread("t")

    for part, flip in ((history[:4], False), (history[4:], flipped)):
        set_flag(Flag.INCREMENTAL, incremental != flip)
        set_flag(Flag.WRITE_INCREMENTAL_ONLY, only != flip)
        store(saver, part)
    shadowed = [only == flipped] * (len(history) - 4) + [not only] * 4
    for setting in itertools.product([True, False], repeat=len(READ_FLAGS)):
        for flag, on in zip(READ_FLAGS, setting, strict=True):
            set_flag(flag, on)
        sources, read = consumers(api, saver)
        assert read == expected
        assert sources == [
            "legacy" if not incremental or (both and not all(setting[:2])) else "blobs" for both in shadowed
        ]


@pytest.mark.parametrize("flag", READ_FLAGS)
def test_each_read_flag_moves_its_own_consumer(api, saver, history, flag):
    set_flag(Flag.WRITE_INCREMENTAL_ONLY, False)
    store(saver, history)
    thread, workflow = api.thread(), Workflow.objects.get()
    workflow.set_fields(notify=True)
    workflow.blobs.update(data=b"unreadable")
    set_flag(flag, False)
    query = "{duoWorkflowWorkflows {nodes {latestCheckpoint {duoMessages {content}}}}}"
    notify(thread.id)
    wait_until_sent()
    works = {
        Flag.READ_API: api.client.get(f"/api/v1/{thread.path}messages/").status_code == 200,
        Flag.READ_TRACE: api.client.get(f"/api/v1/{thread.path}trace/").status_code == 200,
        Flag.READ_GRAPHQL: "errors"
        not in api.client.post("/api/graphql", {"query": query}, "application/json").json(),
        Flag.READ_NOTIFICATIONS: bool(mail.outbox),
    }
    assert works == {each: flag in (each, Flag.READ_INCREMENTAL) for each in works}


@pytest.mark.parametrize(("incremental", "to"), [(False, "blobs"), (True, "legacy")])
def test_convert_writes_the_other_form_and_reindex_changes_nothing(api, saver, history, incremental, to):
    set_flag(Flag.INCREMENTAL, incremental)
    store(saver, history)
    _, expected = consumers(api, saver)
    assert f"Converted {len(history)} " in command("convert", "--to", to)
    assert "Converted 0 " in command("convert", "--to", to)
    set_flag(Flag.READ_INCREMENTAL, to == "blobs")
    assert consumers(api, saver) == ([to] * len(history), expected)
    command("reindex")
    assert consumers(api, saver)[1] == expected
    say(graphs.echo.compile(saver), "more")
    assert CheckpointHeader.objects.latest("pk").has_blobs == (to == "blobs")
    assert "All can be read" in command("verify")
