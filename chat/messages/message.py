"""One reading of a message, whether LangChain, a `{role, content}` dict or GitLab wrote it."""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from chat.messages import questions
from checkpoints.encoding.json import UNREADABLE, is_unreadable, plain_item
from threadfold.values import Item, hash64

QUESTION, ANSWER, SUMMARY = "clarification_question", "clarification_answer", "summary"
_TYPES = {
    **dict.fromkeys(["human", "user", "HumanMessageChunk"], "user"),
    **dict.fromkeys(["ai", "assistant", "AIMessageChunk"], "agent"),
    **dict.fromkeys(["tool", "function", "ToolMessageChunk"], "tool"),
    **dict.fromkeys(["system", "developer"], "system"),
}
_MADE_ID = re.compile(r"tf-([0-7][0-9a-f]{15})")


@dataclass
class Message:
    type: str
    content: str
    id: str | None = None
    sub_type: str | None = None
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    context: list[dict[str, Any]] = field(default_factory=list)
    tool_call_id: str | None = None
    tool_info: Any = None
    failed: bool = False
    answer: dict[str, Any] | None = None
    name: str | None = None
    stored: Any = field(default=None, repr=False)

    @cached_property
    def digest(self) -> int:
        """Equal for messages that read the same, whatever their ids."""
        said = [self.type, self.content, self.sub_type, self.tool_calls, self.context]
        return hash64(
            json.dumps([*said, self.tool_call_id, self.tool_info, self.failed], sort_keys=True).encode()
        )

    @property
    def question(self) -> dict[str, Any] | None:
        """The question in a successful result of the clarification tool, or in GitLab's entry for one."""
        if self.failed:
            return None
        if self.sub_type == QUESTION and isinstance(self.tool_info, dict):
            return questions.parse(self.tool_info.get("args"))
        return questions.parse(self.content) if self.type == "tool" else None


def preview(text: str, length: int) -> str:
    line = " ".join(text[: length * 20].split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def made_id(ident: int) -> str:
    return f"tf-{ident:016x}"


def ident_of(message_id: str) -> int:
    made = _MADE_ID.fullmatch(message_id)
    return int(made[1], 16) if made else hash64(message_id.encode(errors="surrogatepass"))


def read_item(item: Item) -> Message | None:
    data = plain_item(item)
    message = read(data)
    if message and is_unreadable(data):  # placeholders read alike, so tell them apart by their bytes
        message.digest = hash64(item)
    return message


def read_write(item: Item) -> list[Message | None]:
    """The messages in a pending write, which holds one, a list, or LangGraph's `Overwrite` of a list."""
    data = plain_item(item)
    if is_unreadable(data):
        return [read_item(item)]
    if isinstance(data, dict) and "content" not in data:
        data = data.get("__overwrite__", data.get("value", data))
    return [read(each) for each in (data if isinstance(data, list) else [data])]


def read(data: Any) -> Message | None:
    """`None` for what is not a message."""
    if is_unreadable(data):
        return Message("system", f"[A value that the server cannot read: {data[UNREADABLE]}]", stored=data)
    if isinstance(data, str):
        data = {"role": "user", "content": data}
    elif isinstance(data, list) and len(data) == 2 and isinstance(data[0], str):
        data = {"role": data[0], "content": data[1]}
    if (
        isinstance(data, dict) and data.get("lc") and isinstance(data.get("kwargs"), dict)
    ):  # LangChain's `dumpd`
        data = data["kwargs"]
    elif isinstance(data, dict) and isinstance(data.get("data"), dict):  # and its `message_to_dict`
        data = {"type": data.get("type"), **data["data"]}
    if not isinstance(data, dict):
        return None
    kind = _text(data.get("message_type") or data.get("role") or data.get("type"))
    if not kind or kind == "remove":
        return None
    extra = {**_object(data.get("additional_kwargs")), **data}
    message = Message(
        type=_TYPES.get(kind, kind),
        content=_content(data.get("content"), "" if _TYPES.get(kind) == "agent" else "\n"),
        id=_text(data.get("message_id")) or _text(data.get("id")),
        sub_type=_text(extra.get("message_sub_type")),
        tool_calls=[
            _tool_call(call)
            for key in ("tool_calls", "invalid_tool_calls")
            for call in _objects(data.get(key))
        ],
        context=[_context(each) for each in _objects(extra.get("additional_context"))],
        tool_call_id=_text(data.get("tool_call_id")),
        tool_info=extra.get("tool_info"),
        failed=data.get("status") in ("error", "failure"),
        answer=_object(extra.get(ANSWER)) or None,
        name=_text(data.get("name")),
        stored=data,
    )
    if extra.get("lc_source") == "summarization":
        message.type, message.sub_type = "system", SUMMARY
    elif message.answer:
        message.sub_type = ANSWER
    return message


def _content(content: Any, between_parts: str) -> str:
    if isinstance(content, list):
        texts = (
            part.get("text") or part.get("refusal") if isinstance(part, dict) else part for part in content
        )
        return between_parts.join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else "" if content is None else json.dumps(content)


def _tool_call(call: dict[str, Any]) -> dict[str, Any]:
    function = _object(call.get("function"))
    arguments = function.get("arguments") if function else call.get("args")
    if isinstance(arguments, str):
        try:
            parsed = json.loads(arguments or "{}", parse_constant=str, parse_float=_finite)
        except (ValueError, RecursionError):
            parsed = None
        arguments = (
            parsed if isinstance(parsed, dict) else arguments
        )  # what is no object stays as it was sent
    name = _text((function or call).get("name"))
    return {"id": _text(call.get("id")), "name": name or "", "args": {} if arguments is None else arguments}


def _finite(number: str) -> float | str:
    return number if abs(float(number)) == float("inf") else float(number)


def _context(given: dict[str, Any]) -> dict[str, Any]:
    texts = {key: _text(given.get(key), empty="") for key in ("id", "category", "content")}
    return {**texts, "metadata": given.get("metadata")}


def _text(value: Any, empty: str | None = None) -> str | None:
    return (str(value) or empty) if isinstance(value, (str, int)) else None


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
