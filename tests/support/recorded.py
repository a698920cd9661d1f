"""The kinds of agent that teams build. Each one acts out a recorded conversation."""

import operator
import random
import time
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypedDict

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.prebuilt import create_react_agent
from langgraph.types import Send
from pydantic import BaseModel


class Script:
    """The recorded messages that the agent has yet to produce in this turn."""

    def __init__(self, conversation: Sequence[BaseMessage]) -> None:
        self.waiting: deque[BaseMessage] = deque()
        replies = (message for message in conversation if isinstance(message, AIMessage))
        self._tool_names = sorted({call["name"] for reply in replies for call in reply.tool_calls})

    def model(self) -> BaseChatModel:
        return _Model(reply=self._reply)

    def tools(self) -> list[StructuredTool]:
        schema = {"type": "object", "properties": {}}
        return [
            StructuredTool.from_function(self._result, name=name, description=name, args_schema=schema)
            for name in self._tool_names
        ]

    def _reply(self) -> BaseMessage:
        """A recording can end on the user's message or a tool's result, but a model must answer."""
        return self.waiting.popleft() if self.waiting else AIMessage("Done.")

    def _result(self, **arguments: Any) -> Any:
        if self.waiting and isinstance(self.waiting[0], ToolMessage):
            return self.waiting.popleft().content
        return "Done."


class _Model(BaseChatModel):
    reply: Callable[[], BaseMessage]

    @property
    def _llm_type(self) -> str:
        return "recorded"

    def bind_tools(self, tools: Any, **options: Any) -> "_Model":
        return self

    def _generate(self, *arguments: Any, **options: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self.reply())])


def _loop(script: Script, state: Any, step: Callable[..., Any], then: Any = END) -> StateGraph:
    """A graph that runs `step` once for each waiting message."""

    def route(values: Any) -> Any:
        if script.waiting:
            return "step"
        return then(values) if callable(then) else then

    builder = StateGraph(state).add_node("step", step).add_conditional_edges(START, route)
    return builder.add_conditional_edges("step", route)


def flat(script: Script, saver: Any, state: Any = MessagesState) -> Any:
    return _loop(script, state, lambda _: {"messages": [script.waiting.popleft()]}).compile(saver)


class _DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]


def flat_with_delta_channel(script: Script, saver: Any) -> Any:
    return flat(script, saver, _DeltaState)


def with_tools(script: Script, saver: Any) -> Any:
    return create_agent(script.model(), script.tools(), checkpointer=saver)


def react(script: Script, saver: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # it is deprecated, and widely used
        return create_react_agent(script.model(), script.tools(), checkpointer=saver)


def routed(script: Script, saver: Any) -> Any:
    builder = StateGraph(MessagesState).add_node("router", lambda _: {})
    builder.add_node("agent", with_tools(script, None))
    return builder.add_edge(START, "router").add_edge("router", "agent").compile(saver)


class _PlainState(TypedDict):
    messages: list


def no_reducer(script: Script, saver: Any) -> Any:
    def step(state: Any) -> dict[str, Any]:
        return {"messages": [*state["messages"], script.waiting.popleft()]}

    return _loop(script, _PlainState, step).compile(saver)


class _ReviewedState(MessagesState):
    reviews: Annotated[list, operator.add]


def fan_out(script: Script, saver: Any) -> Any:
    builder = _loop(
        script,
        _ReviewedState,
        lambda _: {"messages": [script.waiting.popleft()]},
        then=lambda state: [Send("review", state) for _ in range(3)],
    )
    return builder.add_node("review", lambda state: {"reviews": [len(state["messages"])]}).compile(saver)


class Notes(BaseModel):
    entries: list[str] = []


class _GrowingState(MessagesState):
    log: str
    notes: Notes


def growing(script: Script, saver: Any) -> Any:
    def step(state: Any) -> dict[str, Any]:
        message = script.waiting.popleft()
        line = f"{message.type}: {message.text[:80]}\n"
        notes = Notes(entries=[*state.get("notes", Notes()).entries, line])
        return {"messages": [message], "log": state.get("log", "") + line, "notes": notes}

    return _loop(script, _GrowingState, step).compile(saver)


def deep(script: Script, saver: Any) -> Any:
    return create_deep_agent(script.model(), script.tools(), checkpointer=saver)


Build = Callable[[Script, Any], Any]


def turns(messages: Sequence[BaseMessage]) -> list[list[BaseMessage]]:
    """Each begins with the user's message."""
    found: list[list[BaseMessage]] = []
    for message in messages:
        if isinstance(message, HumanMessage) or not found:
            found.append([])
        found[-1].append(message)
    return found


class Actor:
    """An agent that acts out a conversation, with one `invoke` for each of the user's messages."""

    def __init__(self, build: Build, saver: Any, conversation: Sequence[BaseMessage]) -> None:
        self._script = Script(conversation)
        self.graph = build(self._script, saver)
        self._has_reducer = build is not no_reducer
        self.messages: list[BaseMessage] = []

    def play(self, turn: Sequence[BaseMessage], config: Any) -> float:
        """Gives the seconds that the graph took."""
        first, *rest = (message.model_copy(deep=True) for message in turn)
        self._script.waiting = deque(rest)
        sent = [first] if self._has_reducer else [*self.messages, first]
        started = time.perf_counter()
        self.messages = self.graph.invoke({"messages": sent}, config, durability="sync")["messages"]
        return time.perf_counter() - started


def seeded_conversation(count: int) -> list[BaseMessage]:
    """Made-up words, in the proportions of a tool-calling agent's conversation."""
    rng = random.Random(0)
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
