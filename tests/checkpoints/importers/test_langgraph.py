import sys
import types
import uuid

import pytest
from django.core.management import CommandError
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from pydantic import BaseModel

from checkpoints.models import CheckpointHeader
from tests.support import graphs
from tests.support.api import command, texts
from tests.support.graphs import T, put, say


@pytest.fixture(params=["sqlite", "postgresql"])
def source(request, tmp_path, user):
    if request.param == "sqlite":
        url, opened = (
            f"sqlite:///{tmp_path}/old data.db",
            SqliteSaver.from_conn_string(f"{tmp_path}/old data.db"),
        )
    else:
        url = request.getfixturevalue("own_postgres").create(f"source_{uuid.uuid4().hex}")
        opened = PostgresSaver.from_conn_string(url)
    with opened as saver:
        saver.setup()
        saver.run_import = lambda: command("import_langgraph", url, "--user", "ada")
        yield saver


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
    assert api.thread().say("Say 5")["status"] == "succeeded"
    assert api.thread().texts() == ["Say 1", "1", "Say 3", "3", "Say 5", "5"]


def test_a_second_run_copies_only_what_is_new(source, api):
    say(graphs.echo.compile(source), "Say 1")
    source.run_import()
    assert "Copied 0 checkpoints" in source.run_import()
    say(graphs.echo.compile(source), "Say 2")
    assert "Copied 3 checkpoints" in source.run_import()
    assert api.thread().texts() == ["Say 1", "1", "Say 2", "2"]


def test_it_needs_none_of_the_users_classes(source, saver, api, monkeypatch):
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
