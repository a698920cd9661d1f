"""Reading `langgraph.json`, and loading what it names."""

import json
import os
import sys

import pytest

from chat.engine import graphs, project
from threadfold.errors import ThreadfoldError

GRAPH = """
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph_sdk.runtime import ServerRuntime

calls = []
builder = StateGraph(dict).add_node("a", lambda state: {}).add_edge(START, "a")
with_store = builder.compile(store=InMemoryStore())

@dataclass
class Context:
    size: int = 0

def note(*seen):
    calls.append(seen)
    return builder

def once(): return note()
async def async_once(): return note().compile()
def by_position(settings): return note(settings["configurable"]["size"])
async def both(server: ServerRuntime[Context], settings: RunnableConfig):
    return note(server.execution_runtime.context.size, server.user.identity, settings["configurable"]["size"])

@asynccontextmanager
async def managed(config, runtime):
    yield note(runtime.access_context)
    note("closed")

def broken(config): raise KeyError("size")
"""


@pytest.fixture
def write(tmp_path, settings, monkeypatch):
    """Writes a project. The path, the modules and the environment are put back afterwards."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(project, "_shell_values", {})
    settings.THREADFOLD_PROJECT = str(tmp_path)

    def written(target="./own_graph.py:builder", files=(), **keys):
        content = json.dumps({"graphs": {"g": target}, **keys})
        for name, text in {"own_graph.py": GRAPH, "langgraph.json": content, **dict(files)}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    yield written
    project.restore_environment()
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(getattr(module, "__spec__", "")):
            del sys.modules[name]


def opened(purpose="threads.create_run"):
    run = {
        "config": {"configurable": {"size": 3}},
        "context": {"size": 3, "other": 1},
        "user": {"identity": "al"},
    }
    with graphs.open_graph_sync("g", 1, purpose=purpose, **run) as graph:
        return graph


@pytest.mark.parametrize(
    ("name", "calls"),
    [
        ("builder", []),
        ("once", [()]),
        ("async_once", [()]),
        ("by_position", [(3,)] * 2),
        ("both", [(3, "al", 3)] * 2),
        ("managed", [("threads.create_run",), ("closed",)] * 2),
    ],
)
def test_a_factory_runs_once_or_for_each_use(write, name, calls):
    write(f"./own_graph.py:{name}")
    graphs.load_all()
    assert ["a" in opened().nodes for _ in range(2)] == [True, True]
    assert sys.modules["own_graph"].calls == calls


def test_a_graph_keeps_a_store_of_its_own(write):
    write("own_graph:with_store")
    assert opened().store is sys.modules["own_graph"].with_store.store


def test_a_factory_that_fails_names_the_graph(write):
    write("./own_graph.py:broken")
    with pytest.raises(ThreadfoldError, match="'g' failed with KeyError"):
        opened("threads.read")


@pytest.mark.parametrize(
    ("target", "files", "dependencies"),
    [
        (
            "./pack/main.py:builder",
            {"pack/__init__.py": "", "pack/a.py": GRAPH, "pack/main.py": "from .a import *"},
            ["./pack"],
        ),
        (
            "./pack/main.py:builder",
            {"pack/a.py": GRAPH, "pack/main.py": "from a import builder"},
            ["./pack", "numpy"],
        ),
        ("./chat.py:builder", {"chat.py": GRAPH}, []),
        ("./my-agents/v1.0/graph.py:builder", {"my-agents/v1.0/graph.py": GRAPH}, []),
    ],
)
def test_layouts(write, target, files, dependencies):
    write(target, files, dependencies=dependencies)
    assert "a" in opened().nodes


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"encryption": {"path": "x"}}, "asks for encryption"),
        ({"checkpointer": {"ttl": {"default_ttl": 5}}}, "asks for checkpointer"),
        ({"store": {"ttl": {"default_ttl": 5}}}, "asks for store.ttl"),
        ({"http": {"app": "x", "disable_store": True}}, "asks for http.app, http.disable_store"),
        ({"node_version": "20"}, "asks for node_version"),
        ({"auth": {"path": "./own_graph.py:builder"}}, "must name an Auth"),
        ({"auth": {}}, "auth.path: Field required"),
        ({"store": {"index": {"dims": 3}}}, "store.index.embed"),
        ({"graphs": []}, "graphs"),
        ({"target": "./missing.py:graph"}, "missing.py"),
        ({"target": "./own_graph.py:calls"}, "not a LangGraph graph"),
        ({"target": "./own_graph.py"}, "file.py:name"),
        ({"files": {"langgraph.json": "{,}"}}, "line 1"),
        ({"files": {"own_graph.py": "from config import MODEL"}}, "has a package named config"),
    ],
)
def test_a_mistake_or_a_promise_that_we_do_not_keep_stops_the_start(write, keys, words):
    write(**keys)
    with pytest.raises(ThreadfoldError, match=words):
        graphs.load_all()


def test_other_keys_only_warn(write, caplog):
    write(http={"cors": {"allow_origins": ["*"]}, "disable_store": False}, novel=1, python_version="3.11")
    graphs.load_all()
    assert [each.args[1] for each in caplog.records] == ["http.cors", "novel"]


def test_env_overrides_the_shell_but_not_for_our_own_processes(write, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "ours")
    write(files={".env": "\ufeffDATABASE_URL=theirs\r\nexport GREETING='a b' # why\r\n"}, env=".env")
    graphs.load_all()
    assert (os.environ["DATABASE_URL"], os.environ["GREETING"]) == ("theirs", "a b")
    project.restore_environment()
    assert (os.environ["DATABASE_URL"], os.environ.get("GREETING")) == ("ours", None)


def test_the_working_folder_is_the_default_and_a_named_project_must_exist(
    write, settings, tmp_path, monkeypatch
):
    write()
    settings.THREADFOLD_PROJECT = ""
    assert "g" not in graphs.names()
    monkeypatch.chdir(tmp_path)
    assert graphs.names()[0] == "g"
    settings.THREADFOLD_PROJECT = "elsewhere"
    with pytest.raises(ThreadfoldError, match="elsewhere cannot be read"):
        graphs.names()
