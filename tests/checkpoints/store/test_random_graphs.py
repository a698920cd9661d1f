"""Real graphs take random steps. A fresh saver must read back exactly what each `put` was given."""

import asyncio
import copy
import operator
import random
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, StateGraph
from langgraph.graph.message import add_messages
from langgraph.types import Command, Send, interrupt

from tests.support.api import command
from tests.support.graphs import T
from threadfold.cache import cache

LARGE = "\n".join(f"Line {n}" for n in range(1200))


def flatten(log, batches):
    return [*log, *(each for batch in batches for each in batch)]


class State(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    log: Annotated[list, DeltaChannel(flatten, snapshot_frequency=3)]
    seen: Annotated[list, operator.add]
    files: dict
    anything: Any
    file: str
    seed: int


def act(state):
    rng, messages, files = random.Random(state["seed"]), state["messages"], state.get("files", {})
    some = rng.choice(messages)
    match rng.randrange(12):
        case 0:
            return {"messages": [RemoveMessage(id=some.id), AIMessage("removed")]}
        case 1:
            return {"messages": [AIMessage(f"edit {rng.random()}", id=some.id)]}
        case 2:  # in place, and between values that `==` cannot tell apart
            some.additional_kwargs["x"] = rng.choice([1, True, 1.0, [0], [False]])
            files.setdefault("list", []).append(rng.random())
            return {}
        case 3:
            return {"files": {**files, rng.choice("abc"): [*files.get("list", []), rng.random()]}}
        case 4:
            return {"files": dict(rng.sample(list(files.items()), max(len(files) - 1, 0)))}
        case 5:
            return {
                "anything": rng.choice(
                    [None, [], {}, (1, 2), {1: 2}, b"\0", "text", [None], {"k": {"n": [1]}}]
                )
            }
        case 6:  # large, and mostly as it was
            lines = (state.get("file") or LARGE).split("\n")
            lines.insert(rng.randrange(len(lines)), str(rng.random()))
            return {"file": "\n".join(lines), "messages": [AIMessage(LARGE)]}
        case 7:
            grown = range(1500 + len(messages))
            return {
                "anything": rng.choice([set(grown), dict.fromkeys(grown, "x"), {"a": {"b": list(grown)}}])
            }
        case 8:
            return {"files": {str(rng.random()): LARGE, **files}}
        case 9:
            return Command(update={"messages": messages}, goto=[Send("review", dict(state))] * 2)
    return {"messages": [AIMessage("reply")], "log": [state["seed"]]}


def maybe_wait(state):
    return {"seen": [interrupt("go?") if state["seed"] % 4 == 0 else "inner"]}


class Inner(TypedDict):
    seed: int
    seen: list
    messages: list


def build(saver):
    inner = StateGraph(Inner).add_node(maybe_wait).add_edge(START, "maybe_wait").compile()
    builder = StateGraph(State).add_node(act).add_node("inner", inner)
    builder.add_node("review", lambda state: {"seen": [len(state["messages"])]})
    builder.add_node("beside", lambda state: {"log": [-state["seed"]]})
    return builder.add_edge(START, "act").add_edge("act", "inner").add_edge("act", "beside").compile(saver)


def record(saver, given, reference):
    """Each checkpoint is copied once, so that what is kept is what was stored, even while nodes run."""
    put, aput, put_writes, aput_writes = saver.put, saver.aput, saver.put_writes, saver.aput_writes

    def noted(config, checkpoint, metadata, versions):
        checkpoint = copy.deepcopy(checkpoint)
        given[checkpoint["id"]] = (config["configurable"], checkpoint, copy.deepcopy(metadata))
        return config, copy.deepcopy(checkpoint), metadata, versions

    def noted_writes(config, writes, *args, **options):
        writes = copy.deepcopy(list(writes))
        reference.put_writes(config, writes, *args, **options)
        return config, writes, *args

    saver.put = lambda *args: put(*noted(*args))
    saver.aput = lambda *args: aput(*noted(*args))
    saver.put_writes = lambda *args, **options: put_writes(*noted_writes(*args, **options), **options)
    saver.aput_writes = lambda *args, **options: aput_writes(*noted_writes(*args, **options), **options)
    return saver


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("encrypted", [False, True])
@pytest.mark.parametrize("turns", [12, 40, pytest.param(80, marks=pytest.mark.soak)])
def test_every_read_equals_what_was_put(new_saver, api, durability, encrypted, turns):
    rng, given, reference = (
        random.Random(f"{durability} {encrypted} {type(new_saver()).__name__}"),
        {},
        InMemorySaver(),
    )
    options = {"serde": EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16)} if encrypted else {}
    graph = build(record(new_saver(**options), given, reference))
    for _ in range(turns):
        config, top = T, sorted(ts for ts, (place, *_) in given.items() if not place["checkpoint_ns"])
        if top and rng.random() < 0.3:
            config = {"configurable": {"thread_id": "t", "checkpoint_id": rng.choice(top)}}
        if rng.random() < 0.2:
            cache.clear()
        update = {"messages": [HumanMessage(str(rng.random()))], "seed": rng.randrange(10_000)}
        update = Command(resume="yes") if config is T and graph.get_state(T).interrupts else update
        if rng.random() < 0.5:
            graph.invoke(update, config, durability=durability)
        else:
            asyncio.run(graph.ainvoke(update, config, durability=durability))

    cache.clear()
    fresh = new_saver(**options)
    listed = {each.checkpoint["id"]: each for each in fresh.list(T)}
    assert listed.keys() == given.keys()
    for thread_ts, (place, checkpoint, metadata) in given.items():
        for read in (listed[thread_ts], fresh.get_tuple(listed[thread_ts].config)):
            stored = fresh.serde.loads_typed(
                fresh.serde.dumps_typed(checkpoint)
            )  # a tuple comes back as a list
            assert {key: repr(value) for key, value in read.checkpoint.items()} == {
                k: repr(v) for k, v in stored.items()
            }
            assert read.metadata.items() >= fresh.serde.loads_typed(fresh.serde.dumps_typed(metadata)).items()
            assert (read.parent_config or T)["configurable"].get("checkpoint_id") == place.get(
                "checkpoint_id"
            )
            writes = reference.writes.get(("t", place["checkpoint_ns"], thread_ts), {}).values()
            expected = [
                (task, channel, reference.serde.loads_typed(value)) for task, channel, value, _ in writes
            ]
            assert sorted(map(repr, read.pending_writes)) == sorted(map(repr, expected))
    assert "All can be read" in command("verify")
    tree = api.thread().get("tree/")
    command("reindex")
    assert api.thread().get("tree/") == tree
