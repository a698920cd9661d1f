"""ShareGPT's `{conversations: [{from, value}]}`, as data sets for fine-tuning use it."""

from typing import Any

from chat.messages.loose import object_of, objects_in
from chat.messages.parts import reasoning_apart
from chat.transcripts.draft import objects
from chat.transcripts.formats import openai
from chat.transcripts.transcript import Transcript
from threadfold.errors import Invalid
from workflows.limits import parse_json

_ROLES = {
    **dict.fromkeys(["function_call", "bing", "bard"], "assistant"),
    **dict.fromkeys(["observation", "function_response"], "tool"),
}


def recognises(data: Any) -> bool:
    turns = objects_in(object_of(data).get("conversations"))
    return any("from" in each or "role" in each for each in turns) and "messages" not in data


def parse(data: dict[str, Any]) -> Transcript:
    turns = objects(data["conversations"], "“conversations”")
    messages: list[dict[str, Any]] = []
    waiting: list[str] = []  # the ids of calls without a result. The file has none, so they are made here.
    for number, turn in enumerate(turns, 1):
        speaker = str(turn.get("from", turn.get("role"))).strip().lower()
        message = {key: value for key, value in turn.items() if key != "from"}
        message["role"] = _ROLES.get(speaker, speaker)
        if "value" in message:
            message["content"] = message.pop("value")
        if speaker == "function_call" and (calls := _calls(message.get("content"), number)):
            message.update(content=None, tool_calls=calls)
            waiting = [call["id"] for call in calls]
        elif speaker in ("assistant", "gpt") and str(message.get("content")).startswith("<think>"):
            message["content"] = reasoning_apart(message["content"])
        elif message["role"] == "tool" and waiting:
            message.setdefault("tool_call_id", waiting.pop(0))
        messages.append(message)
    fields = {key: value for key, value in data.items() if key != "conversations"}
    return openai.parse_as({**fields, "messages": turns}, messages)


def _calls(value: Any, number: int) -> list[dict[str, Any]]:
    """Empty unless the value is `{name, arguments}`, or a list of them. It then stays text."""
    try:
        given = parse_json("value", value.encode(errors="surrogatepass")) if isinstance(value, str) else value
    except Invalid:
        return []
    calls = given if isinstance(given, list) else [given]
    if not all(object_of(call).get("name") and call.keys() <= {"name", "arguments"} for call in calls):
        return []
    return [{"id": f"call_{number}_{n}", "function": call} for n, call in enumerate(calls, 1)]
