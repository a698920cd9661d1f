"""The history as a provider will accept it. One message that it refuses would fail every later turn."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from chat.agents import content
from chat.messages.loose import objects_in
from chat.messages.questions import ANSWER

GO_ON = "[Go on from here.]"
_NO_RESULT = "This call has no result: it was not run, or was stopped before it finished."
_LONGEST_NAME, _LONGEST_CALL_ID = 64, 40
_MOST_MEDIA_BYTES = 24 * 2**20  # Anthropic takes 32 MB in a request
_MOST_MEDIA = 100


@dataclass
class _Call:
    stored: Any
    sent: dict[str, Any]
    result: ToolMessage | None = None


def missing_results(messages: Sequence[BaseMessage]) -> list[ToolMessage]:
    """A result for each call that the end of the history leaves unanswered."""
    answered = set()
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif not isinstance(message, SystemMessage):
            calls = _calls(message)
            return [
                _no_result(call, f"{message.id}-{n}")
                for n, call in enumerate(calls)
                if call["id"] not in answered
            ]
    return []


def provider_ready(messages: Sequence[BaseMessage], provider: str) -> list[BaseMessage]:
    """Valid names and ids, no empty message, each result directly after its call, and the user last."""
    ready: list[BaseMessage] = []
    for message, calls in _paired(messages):
        if isinstance(message, AIMessage):
            reply = _reply(message, calls, provider)
            if reply.content or calls:
                ready += [reply, *(_result(call, provider) for call in calls)]
        elif isinstance(message, SystemMessage) and all(each.type == "system" for each in ready):
            if text := content.sendable(message, provider):
                ready.append(SystemMessage(text))
        else:
            ready.append(_from_user(message, provider))
    if not ready or ready[-1].type in ("ai", "system"):
        ready.append(HumanMessage(GO_ON))
    _leave_out_old_media(ready)
    return ready


def _paired(messages: Sequence[BaseMessage]) -> list[tuple[BaseMessage, list[_Call]]]:
    """Each message with its calls. A result goes into the latest call that awaits it, however far back."""
    paired: list[tuple[BaseMessage, list[_Call]]] = []
    waiting: dict[str, list[_Call]] = {}
    taken_ids: set[str] = set()
    for message in messages:
        if isinstance(message, ToolMessage) and waiting.get(message.tool_call_id):
            waiting[message.tool_call_id].pop().result = message
            continue
        calls = [_Call(call, _sendable_call(call, taken_ids)) for call in _calls(message)]
        for call in reversed(calls):
            waiting.setdefault(call.stored["id"] or "", []).append(call)
        paired.append((message, calls))
    return paired


def _calls(message: BaseMessage) -> list[Any]:
    return [*message.tool_calls, *message.invalid_tool_calls] if isinstance(message, AIMessage) else []


def _no_result(call: Any, message_id: str | None = None) -> ToolMessage:
    return ToolMessage(
        _NO_RESULT, tool_call_id=call["id"] or "", name=call["name"], status="error", id=message_id
    )


def _identifier(text: str, longest: int = _LONGEST_NAME) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", text[:longest])


def _name(message: BaseMessage) -> str | None:
    return _identifier(message.name) if message.name else None


def _sendable_call(call: Any, taken_ids: set[str]) -> dict[str, Any]:
    call_id = _identifier(call["id"] or "call", _LONGEST_CALL_ID)
    number = len(taken_ids)
    while call_id in taken_ids:
        call_id = f"{call_id[:30]}_{number}"
        number += 1
    taken_ids.add(call_id)
    arguments = call["args"] if isinstance(call["args"], dict) else {}
    return {
        "name": _identifier(call["name"] or "unknown"),
        "args": arguments,
        "id": call_id,
        "type": "tool_call",
    }


def _reply(message: AIMessage, calls: list[_Call], provider: str) -> AIMessage:
    signed = any(
        block.get("signature") or block.get("type") == "redacted_thinking"
        for block in objects_in(message.content)
    )
    its_own = provider == "anthropic" == message.response_metadata.get("model_provider")
    if signed and its_own and calls and all(call.sent == call.stored for call in calls):
        return message  # Anthropic wants the thinking that led to a call back untouched
    return AIMessage(
        content.sendable(message, provider), name=_name(message), tool_calls=[call.sent for call in calls]
    )


def _result(call: _Call, provider: str) -> ToolMessage:
    if call.result is None:
        return _no_result(call.sent)
    return ToolMessage(
        content.sendable(call.result, provider) or "[The tool gave no output.]",
        tool_call_id=call.sent["id"],
        name=call.sent["name"],
        status=call.result.status,
    )


def _from_user(message: BaseMessage, provider: str) -> HumanMessage:
    """Also what fits no role here: a late system message, a result without a call, an unknown role."""
    said = content.sendable(message, provider) or "[An empty message.]"
    if not isinstance(message, HumanMessage):
        return HumanMessage(f"[{getattr(message, 'role', message.type)}] {said}")
    answer = {key: value for key, value in message.additional_kwargs.items() if key == ANSWER}
    return HumanMessage(said, name=_name(message), additional_kwargs=answer)


def _leave_out_old_media(ready: list[BaseMessage]) -> None:
    """Providers limit a whole request, so only the newest attachments that fit in one are sent."""
    count = size = 0
    for message in reversed(ready):
        blocks: Any = message.content if isinstance(message.content, list) else []
        for index, block in enumerate(blocks):
            if content.is_media(block):
                count, size = count + 1, size + len(block.get("base64", ""))
                if count > _MOST_MEDIA or size > _MOST_MEDIA_BYTES:
                    blocks[index] = content.left_out(block, "the request has no room for it")


class HistoryMiddleware(AgentMiddleware):
    """Changes what the model is sent, and not what is stored."""

    def __init__(self, provider: str) -> None:
        self._provider = provider

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        messages: Any = provider_ready(request.messages, self._provider)
        return await handler(request.override(messages=messages))
