"""A message's tool calls as `{id, name, args}`."""

import json
from typing import Any

from chat.messages.loose import object_of, objects_in, text_of
from chat.messages.parts import Part
from threadfold.errors import Invalid
from workflows import limits
from workflows.conf import options

Call = dict[str, Any]

_USUAL_KEYS = {"id", "type", "index", "function", "name", "args", "error"}
_SHORT = 1000  # characters, which cannot hold enough to be worth counting


def listed_calls(data: dict[str, Any]) -> list[Call]:
    valid, invalid = data.get("tool_calls"), data.get("invalid_tool_calls")
    if not (valid or invalid):
        return []
    return [read_call(call) for call in objects_in(valid) + objects_in(invalid)]


def other_calls(parts: list[Part], extra: dict[str, Any]) -> list[Call]:
    """The calls of a message that lists none: its blocks, or OpenAI's older `function_call`."""
    if isinstance(function := extra.get("function_call"), dict):
        return [read_call({"function": function})]
    # LangChain keeps a provider's blocks beside the list, so a list that was emptied means no calls.
    if "tool_calls" in extra:
        return []
    return [read_call(part) for part in parts if part["type"] == "tool_call"]


def read_call(call: dict[str, Any]) -> Call:
    if custom := object_of(call.get("custom")):  # OpenAI's call with free text, as LangChain spells it
        call = {"id": call.get("id"), "name": custom.get("name"), "args": {"__arg1": custom.get("input")}}
    function = object_of(call.get("function"))
    arguments = function.get("arguments") if function else call.get("args")
    if isinstance(arguments, str):
        arguments = _parsed(arguments)
    name = text_of((function or call).get("name"))
    return {"id": text_of(call.get("id")), "name": name or "", "args": {} if arguments is None else arguments}


def say_more(calls: Any) -> bool:
    """Whether these calls, as they were written, hold something that `read_call` leaves out."""
    return any(call[key] for call in objects_in(calls) for key in call.keys() - _USUAL_KEYS)


def _parsed(text: str) -> dict[str, Any] | str:
    """The text stays as it was sent, unless it is a JSON object within the limits on any value."""
    if len(text) > options.MAX_TEXT_LENGTH:
        return text
    try:
        if len(text) > _SHORT:
            limits.check_item_count("args", limits.json_items(text.encode(errors="replace")))
        parsed = json.loads(text or "{}", parse_constant=str, parse_float=_finite)
        limits.check_nesting("args", parsed)
    except (Invalid, ValueError, RecursionError):
        return text
    return parsed if isinstance(parsed, dict) else text


def _finite(number: str) -> float | str:
    return number if abs(float(number)) == float("inf") else float(number)
