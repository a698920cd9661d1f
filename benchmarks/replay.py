"""The work: one long conversation, replayed through an ordinary graph."""

import random
import statistics
import time
import uuid
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.message import _messages_delta_reducer

from chat.messages.langchain import to_langchain
from chat.transcripts.formats.openai import conversations, parse


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]


def conversation(path: Path | None, count: int) -> list[BaseMessage]:
    """The file's messages but the system's, joined, repeated if they are too few, each with a random UUID."""
    rng = random.Random(0)
    if path:
        lines = (
            line for _, data, _ in conversations(path.read_text("utf-8-sig")) for line in parse(data).lines
        )
        messages = [to_langchain(line.message, "") for line in lines if line.message.type != "system"]
    else:
        messages = _seeded(rng, count)
    ids = (str(uuid.UUID(int=rng.getrandbits(128), version=4)) for _ in range(count))
    return [message.model_copy(update={"id": next(ids)}) for message in islice(cycle(messages), count)]


def _seeded(rng: random.Random, count: int) -> list[BaseMessage]:
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(2000)]

    def text(longest: int) -> str:
        return " ".join(rng.choices(words, k=rng.randint(5, longest)))

    messages: list[BaseMessage] = []
    while len(messages) < count:
        messages.append(HumanMessage(text(30)))
        for _ in range(rng.choice([0, 0, 1, 2])):
            call = {"name": "look_up", "args": {"query": text(6)}, "id": f"call_{len(messages)}"}
            messages += [AIMessage("", tool_calls=[call]), ToolMessage(text(200), tool_call_id=call["id"])]
        messages.append(AIMessage(text(100)))
    return messages


def turns(messages: Sequence[BaseMessage]) -> list[list[BaseMessage]]:
    found: list[list[BaseMessage]] = []
    for message in messages:
        if isinstance(message, HumanMessage) or not found:
            found.append([])
        found[-1].append(message)
    return found


class Replay:
    """One `invoke` for each user message, and one step for each other message."""

    def __init__(
        self, saver: Any, size: Callable[[], int] = int, state: Any = MessagesState, thread_id: str = "replay"
    ) -> None:
        self.saver, self.config = saver, {"configurable": {"thread_id": thread_id}}
        self.puts: list[float] = []
        self.seconds, self._size, self._empty = 0.0, size, size()
        self._waiting: list[BaseMessage] = []
        put = saver.put

        def timed(*arguments: Any) -> Any:
            started = time.perf_counter()
            config = put(*arguments)
            self.puts.append(time.perf_counter() - started)
            return config

        def step(state: Any) -> dict[str, Any]:
            return {"messages": [self._waiting.pop(0)]}

        def route(state: Any) -> str:
            return "step" if self._waiting else END

        saver.put = timed
        builder = StateGraph(state).add_node(step).add_conditional_edges(START, route)
        self.graph: Any = builder.add_conditional_edges("step", route).compile(saver)

    def play(self, turn: Sequence[BaseMessage], config: Any = None) -> None:
        first, *self._waiting = (message.model_copy(deep=True) for message in turn)
        started = time.perf_counter()
        self.graph.invoke({"messages": [first]}, config or self.config, durability="sync")
        self.seconds += time.perf_counter() - started

    @property
    def size(self) -> int:
        return self._size() - self._empty

    @property
    def put(self) -> float:
        return statistics.median(self.puts[-100:])

    def read(self) -> Any:
        return self.saver.get_tuple(self.config)

    def check(self, messages: Sequence[BaseMessage]) -> None:
        if self.graph.get_state(self.config).values["messages"] != list(messages):
            raise SystemExit(f"{type(self.saver).__name__} did not read back the messages that it was given.")
