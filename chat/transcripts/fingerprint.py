"""How a later import recognises a message that an earlier one stored.

Checkpoints' ids are made from these hashes, so nothing here may ever change. That is why it does not use
`chat.messages`, whose reading of a message grows with each release.
"""

import json
from typing import Any

import xxhash

from chat.messages.loose import object_of, objects_in, text_of
from threadfold.values import hash64

_TYPES = {
    **dict.fromkeys(["human", "HumanMessageChunk"], "user"),
    **dict.fromkeys(["ai", "assistant", "AIMessageChunk"], "agent"),
    **dict.fromkeys(["function", "ToolMessageChunk"], "tool"),
    "developer": "system",
}


def of_conversation(messages: Any) -> str:
    """The `thread_id` of a conversation that has no id."""
    return xxhash.xxh3_128_hexdigest(json.dumps(messages, sort_keys=True).encode())


def of_message(data: dict[str, Any]) -> int:
    """A hash of the text and tool calls of a message in OpenAI's format."""
    fields = {**object_of(data.get("additional_kwargs")), **data}
    kind = text_of(data.get("message_type")) or str(data.get("role")).strip().lower()
    kind = _TYPES.get(kind, kind)
    text = _text(data.get("content"), "" if kind == "agent" else "\n")
    sub_type = text_of(fields.get("message_sub_type"))
    if fields.get("lc_source") == "summarization":
        kind, sub_type = "system", "summary"
    elif object_of(fields.get("clarification_answer")):
        sub_type = "clarification_answer"
    calls = [*objects_in(data.get("tool_calls")), *objects_in(data.get("invalid_tool_calls"))]
    said = [
        kind,
        text,
        sub_type,
        [_call(each) for each in calls],
        [_context(each) for each in objects_in(fields.get("additional_context"))],
        text_of(data.get("tool_call_id")),
        fields.get("tool_info"),
        data.get("status") in ("error", "failure"),
    ]
    return hash64(json.dumps(said, sort_keys=True).encode())


def _text(content: Any, between: str) -> str:
    if not isinstance(content, list):
        return content or ""
    texts = (part.get("text") or part.get("refusal") if isinstance(part, dict) else part for part in content)
    return between.join(text for text in texts if isinstance(text, str))


def _call(call: dict[str, Any]) -> dict[str, Any]:
    function = object_of(call.get("function"))
    arguments = function.get("arguments") if function else call.get("args")
    if isinstance(arguments, str):
        try:
            parsed = json.loads(arguments or "{}", parse_constant=str, parse_float=_finite)
        except (ValueError, RecursionError):
            parsed = None
        if isinstance(parsed, dict):
            arguments = parsed
    name = text_of((function or call).get("name")) or ""
    return {"id": text_of(call.get("id")), "name": name, "args": {} if arguments is None else arguments}


def _finite(number: str) -> float | str:
    return number if abs(float(number)) == float("inf") else float(number)


def _context(given: dict[str, Any]) -> dict[str, Any]:
    texts = {key: text_of(given.get(key), empty="") for key in ("id", "category", "content")}
    return {**texts, "metadata": given.get("metadata")}
