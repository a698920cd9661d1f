"""Providers' own request formats. LangChain has no translator for their calls, results and reasoning.

Read as OpenAI's, which they resemble, reasoning would show as the reply and a result as the user's words.
"""

from typing import Any, NoReturn

from chat.messages.loose import object_of, objects_in
from threadfold.errors import Invalid

_GEMINI, _BEDROCK, _RESPONSES = (
    "Google's Gemini API",
    "Amazon's Bedrock Converse API",
    "OpenAI's Responses API",
)
_FORMAT_BY_KEY = {
    **dict.fromkeys(["thought", "functionCall", "functionResponse", "inlineData", "fileData"], _GEMINI),
    **dict.fromkeys(["function_call", "function_response", "inline_data", "file_data"], _GEMINI),
    **dict.fromkeys(["toolUse", "toolResult", "reasoningContent", "image", "document"], _BEDROCK),
}
_RESPONSES_TYPES = ("function_call", "function_call_output", "reasoning")


def recognises(data: Any) -> bool:
    is_own_export = {"agent", "metadata"} <= object_of(data).keys()  # it has whatever an agent stored
    return not is_own_export and _format_of(data) is not None


def parse(data: Any) -> NoReturn:
    raise Invalid(
        f"It is in the format of {_format_of(data)}, which cannot be imported. "
        "Convert it to OpenAI's chat format, a list of messages with a role and content."
    )


def _format_of(data: Any) -> str | None:
    fields = object_of(data)
    for key, name in (("contents", _GEMINI), ("input", _RESPONSES)):
        if "messages" not in fields and any("role" in each for each in objects_in(fields.get(key))):
            return name
    for message in objects_in(fields.get("messages", data)):
        if "role" not in message and message.get("type") in _RESPONSES_TYPES:
            return _RESPONSES
        for block in objects_in(message.get("content") or message.get("parts")):
            for key in block if "type" not in block else ["thought"]:
                if key in _FORMAT_BY_KEY and block.get(key):
                    return _FORMAT_BY_KEY[key]
    return None
