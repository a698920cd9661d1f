"""The history as a provider will accept it. Providers refuse a tool call without its result."""

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)

CONTEXT_HEADING = "\n\nContext attached to this message, as JSON:\n"
_NO_RESULT = "This call has no result: the turn was stopped before it finished."


def missing_results(messages: Sequence[BaseMessage]) -> list[ToolMessage]:
    """A result for each call that the end of the history leaves unanswered."""
    answered = set()
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            calls = _calls(message)
            return [
                _no_result(call, f"{message.id}-{n}")
                for n, call in enumerate(calls)
                if call["id"] not in answered
            ]
        answered.add(message.tool_call_id)
    return []


def provider_ready(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Each call has a result directly after it and an id of its own, which imported histories can lack."""
    ready: list[BaseMessage] = []
    ids: set[str] = set()
    waiting: list[tuple[Any, dict[str, Any]]] = []  # the stored id, and the call as it is sent
    for message in messages:
        answered = (
            each for each in waiting if isinstance(message, ToolMessage) and each[0] == message.tool_call_id
        )
        if pair := next(answered, None):
            waiting.remove(pair)
            ready.append(message.model_copy(update={"tool_call_id": pair[1]["id"]}))
            continue
        ready += [_no_result(call) for _, call in waiting]
        waiting = [(call["id"], _sendable(call, ids)) for call in _calls(message)]
        ready.append(
            _with_calls(message, [call for _, call in waiting]) if waiting else _plain(message, ready)
        )
    return ready + [_no_result(call) for _, call in waiting]


def _calls(message: BaseMessage) -> list[Any]:
    return [*message.tool_calls, *message.invalid_tool_calls] if isinstance(message, AIMessage) else []


def _no_result(call: Any, message_id: str | None = None) -> ToolMessage:
    return ToolMessage(
        _NO_RESULT, tool_call_id=call["id"] or "", name=call["name"], status="error", id=message_id
    )


def _sendable(call: Any, taken: set[str]) -> dict[str, Any]:
    call_id = re.sub(r"[^a-zA-Z0-9_-]", "_", call["id"] or "call")
    if call_id in taken:
        call_id = f"{call_id[:30]}_{len(taken)}"
    taken.add(call_id)
    arguments = call["args"] if isinstance(call["args"], dict) else {}
    return {"name": call["name"] or "unknown", "args": arguments, "id": call_id, "type": "tool_call"}


def _with_calls(message: BaseMessage, calls: list[dict[str, Any]]) -> BaseMessage:
    if calls == _calls(message):
        return message
    return AIMessage(message.text, tool_calls=calls, id=message.id)  # its blocks would name the old ids


def _plain(message: BaseMessage, earlier: list[BaseMessage]) -> BaseMessage:
    late_system = (
        isinstance(message, SystemMessage) and earlier and not isinstance(earlier[-1], SystemMessage)
    )
    if late_system or isinstance(message, (ToolMessage, ChatMessage)):
        return HumanMessage(f"[{getattr(message, 'role', message.type)}] {message.text}", id=message.id)
    if context := message.additional_kwargs.get("additional_context"):
        text = CONTEXT_HEADING + json.dumps(context, ensure_ascii=False, default=str)
        before = message.content
        content = before + text if isinstance(before, str) else [*before, {"type": "text", "text": text}]
        return message.model_copy(update={"content": content})
    return message


class HistoryMiddleware(AgentMiddleware):
    """Changes what the model is sent, and not what is stored."""

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        messages: Any = provider_ready(request.messages)
        return await handler(request.override(messages=messages))
