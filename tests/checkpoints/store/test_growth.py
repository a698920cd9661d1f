"""Twice the steps take at most 2.2 times the bytes, whatever the agent and the shape of its state."""

import random
import uuid
from itertools import count
from types import SimpleNamespace

import pytest
from django.db.models import Avg, Sum
from django.db.models.functions import Length
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.serde import jsonplus
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Send

from checkpoints.models import CheckpointBlob, CheckpointChunk, CheckpointHeader, CheckpointWrite
from checkpoints.savers import DjangoSaver
from tests.support import recorded
from tests.support.graphs import T, put
from threadfold.cache import cache

ROW = 100  # what a database adds to each
WORDS = [random.Random(n).randbytes(30).hex() for n in range(2000)]
AES = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16).cipher


def stored():
    columns = {
        CheckpointHeader: "body",
        CheckpointBlob: "data",
        CheckpointWrite: "data",
        CheckpointChunk: "data",
    }
    return sum(
        model.objects.aggregate(size=Sum(Length(column) + ROW, default=0))["size"]
        for model, column in columns.items()
    )


def halves(steps, step):
    """The bytes stored after half of the steps, and after all."""
    sizes = []
    for half in (steps[: len(steps) // 2], steps[len(steps) // 2 :]):
        for each in half:
            step(each)
        sizes.append(stored())
    return sizes


@pytest.mark.parametrize("kind", ["react", "routed", "no_reducer", "fan_out"])
def test_every_kind_of_agent_grows_in_a_line(saver, monkeypatch, kind):
    def new_id():
        return str(uuid.UUID(int=rng.getrandbits(128)))

    # Ids decide where chunks are cut, so with random ones the sizes would differ from run to run.
    rng = random.Random(0)
    monkeypatch.setattr("langgraph.graph.message.uuid", SimpleNamespace(uuid4=new_id))
    conversation = [each.model_copy(update={"id": new_id()}) for each in recorded.seeded_conversation(100)]
    *earlier, last = recorded.turns(conversation)[:17]
    history, turns = [each for turn in earlier for each in turn], earlier[4:14]
    actor = recorded.Actor(getattr(recorded, kind), saver, [*history, *last])
    # Until a state's chunks form groups, a step costs less than it will from then on.
    actor.messages = actor.graph.invoke({"messages": history}, T)["messages"]
    actor.play(last, T)
    start, length = stored(), len(actor.messages)
    reworded = [
        [
            each.model_copy(update={"content": each.text[::-1].replace("e", letter), "id": new_id()})
            for each in turn
        ]
        for letter in "xy"
        for turn in turns
    ]
    half, whole = halves(reworded, lambda turn: actor.play(turn, T))
    assert len(actor.messages) == length + sum(map(len, reworded))
    assert whole - start <= 2.2 * (half - start)
    assert (whole - start) / len(reworded) < 13_000
    cache.clear()
    assert actor.graph.get_state(T).values["messages"] == actor.messages


@pytest.mark.parametrize(("kind", "most"), [("with_tools", 100), ("deep", 150)])
def test_the_headers_of_stock_agents_are_small(saver, kind, most):
    messages = recorded.seeded_conversation(6)
    actor = recorded.Actor(getattr(recorded, kind), saver, messages)
    for turn in recorded.turns(messages):
        actor.play(turn, T)
    assert CheckpointHeader.objects.aggregate(size=Avg(Length("body")))["size"] < most


def test_a_send_that_is_appended_to_the_tasks_shares_its_chunks(saver):
    config = put(saver, T, {"__pregel_tasks": [Send("tools", WORDS[:500])]})
    config, before = put(saver, config, {"__pregel_tasks": []}), stored()
    put(saver, config, {"__pregel_tasks": [Send("tools", WORDS[:501])]})
    assert stored() - before < 3000


def file_with_changed_lines(n):
    return "\n".join(
        word.upper() if number * 37 % 1600 < n else word for number, word in enumerate(WORDS[:1600])
    )


SHAPES = {
    "a growing string": lambda n: " ".join(WORDS[: 100 + n]),
    "a growing set": lambda n: set(range(3000 + 10 * n)),
    "an object with a growing list": lambda n: recorded.Notes(entries=WORDS[: 100 + n]),
    "a nested dict": lambda n: {"outer": {"inner": dict(enumerate(WORDS[: 100 + n]))}},
    "integer keys": lambda n: dict(enumerate(WORDS[: 100 + n])),
    "each new key first": lambda n: dict.fromkeys(reversed(WORDS[: 20 + n]), 1),
    "a 100 KB file that changes by a line": lambda n: {"notes.txt": file_with_changed_lines(n)},
    "an unchanged 200 KB value": lambda n: " ".join(WORDS + WORDS[::-1])[:200_000],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_step_costs_its_change_whatever_the_shape(user, shape):
    saver = DjangoSaver(user, serde=JsonPlusSerializer(allowed_msgpack_modules=[recorded.Notes]))
    configs = [put(saver, T, {"x": SHAPES[shape](0)})]
    start = stored()

    def step(n):
        value = SHAPES[shape](n)
        if "key first" not in shape:  # there a reducer merges, and the node writes only its key
            saver.put_writes(configs[-1], [("x", value)], "task")
        configs.append(put(saver, configs[-1], {"x": value}))

    half, whole = halves(range(1, 241), step)
    assert whole - start <= 2.2 * (half - start)
    assert (whole - start) / 240 < (1000 if "key first" in shape else 5000)
    cache.clear()
    assert saver.get(configs[-1])["channel_values"] == {"x": SHAPES[shape](240)}


class Quiet(EncryptedSerializer):
    pass


class Tagging(EncryptedSerializer):
    def dumps_typed(self, obj):
        kind, data = super().dumps_typed(obj)
        return kind, b"tag" + data

    def loads_typed(self, data):
        return super().loads_typed((data[0], data[1].removeprefix(b"tag")))


class Reversing(JsonPlusSerializer):
    def dumps_typed(self, obj):
        kind, data = super().dumps_typed(obj)
        return f"{kind}-reversed", data[::-1]

    def loads_typed(self, data):
        return super().loads_typed((data[0].removesuffix("-reversed"), data[1][::-1]))


@pytest.mark.parametrize(
    "serde", [Quiet(AES), Tagging(AES), Reversing()], ids=lambda each: type(each).__name__
)
def test_a_subclass_of_langgraphs_serialisers_stores_only_the_change(user, serde):
    state = {"messages": [HumanMessage(word, id=word) for word in WORDS[:200]], "notes": WORDS[:200]}
    config = put(DjangoSaver(user, serde=serde), T, state)
    for saver in (DjangoSaver(user, serde=serde),) * 2:  # from what is stored, then from the cache
        state["messages"].append(AIMessage("more"))
        before, config = stored(), put(saver, config, state)
        assert stored() - before < 1000
    assert DjangoSaver(user, serde=serde).get(config)["channel_values"] == state


@pytest.fixture
def serialised(monkeypatch):
    """Gives how many objects LangGraph has serialised since the last time that it was asked."""
    counter, default, last = count(), jsonplus._msgpack_default, [0]  # noqa: SLF001
    monkeypatch.setattr(jsonplus, "_msgpack_default", lambda obj: (next(counter), default(obj))[1])

    def since():
        last.append(next(counter))
        return last[-1] - last[-2] - 1

    return since


def test_a_hosted_turn_serialises_only_its_new_messages(api, saver, serialised):
    put(saver, T, {"messages": [(HumanMessage, AIMessage)[n % 2]("a", id=str(n)) for n in range(500)]})
    serialised()
    api.thread().hosted_by().say("Say more")
    assert serialised() < 20
    assert api.thread().texts()[-2:] == ["Say more", "more"]


@pytest.mark.parametrize("odd", [1, 10**40], ids=["msgpack", "pickled"])
def test_a_send_that_carries_the_conversation_reuses_its_items(user, serialised, odd):
    serde = JsonPlusSerializer(pickle_fallback=True)
    saver, messages = DjangoSaver(user, serde=serde), [HumanMessage(w, id=w) for w in WORDS[:100]]
    config = put(saver, T, {"messages": messages})
    messages[3].content = "changed in place"
    send = Send("review", {"state": {"messages": messages}, "odd": odd})
    serialised()
    saver.put_writes(config, [("__pregel_tasks", send)], "task")
    assert (serialised() < 5) == (odd == 1)
    assert saver.get_tuple(config).pending_writes == [("task", "__pregel_tasks", send)]
