"""Lists of LangChain's messages, from `messages_to_dict`, `dumpd` or `model_dump`, or from LangChain.js.

Also a thread or its state, as LangGraph's server gives them.
"""

from typing import Any

from chat.messages.loose import object_of, objects_in
from chat.messages.message import read
from chat.transcripts.formats import openai
from chat.transcripts.transcript import Transcript
from threadfold.errors import Invalid


def recognises(data: Any) -> bool:
    messages = objects_in(data.get("messages") if isinstance(data, dict) else data)
    return any(map(_is_langchains, messages)) or _is_state(object_of(data))


def parse(data: Any) -> Transcript:
    data = {"messages": data} if isinstance(data, list) else data
    if _is_state(data):
        holders = (data, data.get("checkpoint"), object_of(data.get("config")).get("configurable"))
        thread_id = next(filter(None, (object_of(each).get("thread_id") for each in holders)), None)
        beside = {key: data.get(key) for key in ("created_at", "updated_at", "interrupts")}
        data = {**data["values"], **beside, "id": thread_id}
    return openai.parse_as(data, [_message(each, n) for n, each in enumerate(data["messages"], 1)])


def _is_state(data: dict[str, Any]) -> bool:
    return "messages" not in data and isinstance(object_of(data.get("values")).get("messages"), list)


def _is_langchains(data: dict[str, Any]) -> bool:
    message = None if "role" in data else read(data)
    return message is not None and message.type in openai.ROLES


def _message(data: Any, number: int) -> dict[str, Any]:
    message = read(data)
    if message is None:
        raise Invalid(f"Message {number} is not one of LangChain's messages.")
    fields = {**message.stored, "role": openai.ROLES.get(message.type, message.type)}
    fields.pop("type", None)
    if message.type not in openai.ROLES and "role" in message.stored:  # a `ChatMessage`, with its own role
        fields.update(role="system", message_type=message.type)
    # Before LangChain had `tool_calls`, it kept OpenAI's own.
    if "tool_calls" not in fields and (calls := object_of(fields.get("additional_kwargs")).get("tool_calls")):
        fields["tool_calls"] = calls
    return fields
