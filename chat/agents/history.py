"""The history as it is first sent to a provider. If that is refused, `plain` has simpler forms of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from chat.agents import content
from chat.messages.endings import incomplete
from chat.messages.loose import object_of
from chat.messages.message import LEFT_OUT
from chat.messages.questions import ANSWER

GO_ON = "[Go on from here.]"
SUMMARY_HEADING = "Here is a summary of the conversation to date:\n\n"
_NO_RESULT = "This call has no result. It may or may not have taken effect."


@dataclass
class _Call:
    stored: Any
    result: ToolMessage | None = None


def provider_ready(messages: Sequence[BaseMessage], provider: str) -> list[BaseMessage]:
    """No empty message, each result directly after its call, and the user last."""
    ready: list[BaseMessage] = []
    paired = _paired(messages)
    # Signed reasoning is valid only after the very request that led to it, which a plain form has replaced.
    last_plain = max(
        (n for n, (each, _) in enumerate(paired) if LEFT_OUT in each.response_metadata), default=-1
    )
    for number, (message, calls) in enumerate(paired):
        if isinstance(message, AIMessage):
            reply = (
                message if number > last_plain and _goes_back_whole(message, provider) else _reply(message)
            )
            if reply.content or calls:
                ready += [reply, *map(_result, calls)]
        elif isinstance(message, SystemMessage) and all(each.type == "system" for each in ready):
            if text := content.sendable(message):
                ready.append(SystemMessage(text))
        else:
            ready.append(_from_user(message))
    if not ready or ready[-1].type in ("ai", "system"):
        ready.append(HumanMessage(GO_ON))
    return ready


def _paired(messages: Sequence[BaseMessage]) -> list[tuple[BaseMessage, list[_Call]]]:
    """Each message with its calls. A result goes into the latest call that awaits it, however far back."""
    paired: list[tuple[BaseMessage, list[_Call]]] = []
    waiting: dict[str, list[_Call]] = {}
    for message in messages:
        if isinstance(message, ToolMessage) and waiting.get(message.tool_call_id):
            waiting[message.tool_call_id].pop().result = message
            continue
        calls = [_Call(call) for call in _calls(message)]
        for call in reversed(calls):
            waiting.setdefault(call.stored["id"] or "", []).append(call)
        paired.append((message, calls))
    return paired


def _calls(message: BaseMessage) -> list[Any]:
    return [*message.tool_calls, *message.invalid_tool_calls] if isinstance(message, AIMessage) else []


def _no_result(call: Any) -> ToolMessage:
    return ToolMessage(_NO_RESULT, tool_call_id=call["id"] or "", name=call["name"], status="error")


def _goes_back_whole(reply: AIMessage, provider: str) -> bool:
    """Providers want their own reasoning and its signatures back, and only their packages know how."""
    made_by = reply.response_metadata.get("model_provider")
    its_own = isinstance(made_by, str) and made_by in provider  # `azure_openai` signs as `openai`
    return its_own and bool(reply.tool_calls or content.has_reasoning(reply)) and not incomplete(vars(reply))


def _reply(message: AIMessage) -> AIMessage:
    calls = [
        {"id": call["id"] or "", "name": call["name"] or "", "args": object_of(call["args"])}
        for call in _calls(message)
    ]
    return AIMessage(content.sendable(message), name=message.name, tool_calls=calls)


def _result(call: _Call) -> ToolMessage:
    if call.result is None:
        return _no_result(call.stored)
    return ToolMessage(
        content.sendable(call.result) or "[The tool gave no output.]",
        tool_call_id=call.result.tool_call_id,
        name=call.stored["name"],
        status=call.result.status,
    )


def _from_user(message: BaseMessage) -> HumanMessage:
    """Also what fits no role here: a late system message, a result without a call, an unknown role."""
    said = content.sendable(message) or "[An empty message.]"
    if not isinstance(message, HumanMessage):
        return HumanMessage(f"[{getattr(message, 'role', message.type)}] {said}")
    answer = {key: value for key, value in message.additional_kwargs.items() if key == ANSWER}
    return HumanMessage(said, name=message.name, additional_kwargs=answer)
