"""Plain messages as LangChain messages."""

from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)

from chat.messages.calls import say_more
from chat.messages.loose import object_of
from chat.messages.message import ANSWER, SUMMARY, Message

# The keys that `Message` has read. Any other is kept in `additional_kwargs`.
_READ = {
    *("role", "type", "content", "id", "parent_id", "name", "status", "tool_calls", "invalid_tool_calls"),
    *("tool_call_id", "message_id", "message_type", "additional_kwargs", "response_metadata"),
}


def to_langchain(message: Message, message_id: str) -> BaseMessage:
    """A message that reads the same, and keeps the parts and fields that the reading leaves out."""
    stored = message.stored
    blocks = stored.get("content")
    extra = {
        **object_of(stored.get("additional_kwargs")),
        **{key: value for key, value in stored.items() if key not in _READ},
    }
    fields: dict[str, Any] = {
        "content": blocks if isinstance(blocks, list) else message.content,
        "id": message_id,
        "name": message.name,
        "additional_kwargs": extra,
        "response_metadata": object_of(stored.get("response_metadata")),
    }
    if message.sub_type == SUMMARY:
        extra["lc_source"] = "summarization"
        return HumanMessage(**fields)
    if message.type == "agent":
        if say_more(stored.get("tool_calls")):  # LangChain too keeps a provider's own calls here
            extra["tool_calls"] = stored["tool_calls"]
        # A `function_call` has no id, which a tool call needs, so it stays in `additional_kwargs`.
        calls = [call for call in message.tool_calls if call["id"] or not extra.get("function_call")]
        valid = [call for call in calls if isinstance(call["args"], dict)]
        invalid = [{**call, "args": str(call["args"])} for call in calls if call not in valid]
        return AIMessage(**fields, tool_calls=valid, invalid_tool_calls=invalid, usage_metadata=message.usage)
    if message.type == "tool":
        return ToolMessage(
            **fields, tool_call_id=message.tool_call_id or "", status="error" if message.failed else "success"
        )
    if message.type == "user":
        return HumanMessage(**fields)
    return SystemMessage(**fields) if message.type == "system" else ChatMessage(**fields, role=message.type)


def user_message(
    content: Any, context: list[dict[str, Any]], answer: dict[str, Any] | None = None
) -> HumanMessage:
    extra = {"additional_context": context, ANSWER: answer}
    return HumanMessage(content, additional_kwargs={key: value for key, value in extra.items() if value})
