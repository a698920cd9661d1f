"""One reading of a message, whether LangChain, a `{role, content}` dict or GitLab wrote it."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.utils.functional import cached_property

from chat.messages import facts, questions
from chat.messages.calls import listed_calls, other_calls, read_call
from chat.messages.loose import first_text, object_of, objects_in, text_of
from chat.messages.parts import Part, beyond_text, read_parts, texts
from checkpoints.encoding.json import UNREADABLE, is_unreadable, plain_item
from checkpoints.inspector.derived import without_overwrite
from threadfold.values import Item, hash64
from workflows.conf import options
from workflows.limits import check_new_messages

QUESTION, ANSWER, SUMMARY = questions.TOOL_NAME, questions.ANSWER, "summary"
LEFT_OUT = "threadfold_left_out"  # a key of a reply's `response_metadata`
_TYPES = {
    **dict.fromkeys(["human", "user", "HumanMessageChunk"], "user"),
    **dict.fromkeys(["ai", "assistant", "AIMessageChunk"], "agent"),
    **dict.fromkeys(["tool", "function", "ToolMessageChunk"], "tool"),
    **dict.fromkeys(["system", "developer"], "system"),
}
# LangChain.js, and early versions of LangChain, say a message's type only by its class.
_CLASSES = {
    f"{name}Message{suffix}": name.lower()
    for name in ("Human", "AI", "Tool", "Function", "System", "Remove")
    for suffix in ("", "Chunk")
}
_sorted_json = json.JSONEncoder(sort_keys=True).encode
_FENCE = re.compile(r"^ {0,3}(```+|~~~+)[\w+#.-]*[ \t]*$", re.MULTILINE)
_LENGTH_BYTES = {b"\0\xdc": 2, b"\0\xdd": 4}  # after the marks of msgpack's long lists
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
    parts: list[Part] = field(default_factory=list, repr=False)
    stored: Any = field(default=None, repr=False)  # the JSON that it was read from
    only_text: bool = False  # its content is a string, and nothing else gave it a part

    @property
    def model(self) -> str | None:
        return facts.model(self.fields)

    @property
    def usage(self) -> dict[str, int] | None:
        return facts.usage(self.fields)

    @property
    def created_at(self) -> datetime | None:
        return facts.created_at(self.fields)

    @property
    def left_out(self) -> str | None:
        """On a reply: sentences that say what the model was not sent, because its provider refused it."""
        return first_text(self.fields, LEFT_OUT)

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The stored fields, with those in `additional_kwargs` and `response_metadata`."""
        return facts.fields_of(self.stored)

    @property
    def tokens(self) -> int:
        usage = self.usage if self.type == "agent" else None
        return usage["total_tokens"] if usage else 0

    @cached_property
    def digest(self) -> int:
        """Equal for messages that read the same, whatever their ids and spellings."""
        more = () if self.only_text else beyond_text(self.parts)
        return self._hash(self.content, self.tool_calls, *more)

    @cached_property
    def key_digest(self) -> int:
        """What keys and made ids are derived from. Clients keep those, so this recipe must never change.

        It is blind to images, files and reasoning. For a message of plain text it equals `digest`.
        """
        if self.only_text and (not self.tool_calls or self.stored.get("tool_calls")):
            return self.digest
        stored = object_of(self.stored)
        content = stored.get("content")
        if isinstance(content, list):
            pieces = (b.get("text") or b.get("refusal") if isinstance(b, dict) else b for b in content)
            text = joined((piece for piece in pieces if isinstance(piece, str)), self.type)
        else:
            text = "" if content in (None, "") else self.content
        return self._hash(text, listed_calls(stored))

    def _hash(self, text: str, calls: list[dict[str, Any]], *more: Any) -> int:
        said = [self.type, text, self.sub_type, calls, self.context]
        return hash64(_sorted_json([*said, self.tool_call_id, self.tool_info, self.failed, *more]).encode())

    @property
    def question(self) -> dict[str, Any] | None:
        """The question in a successful result of the clarification tool, or in GitLab's entry for one."""
        if self.failed:
            return None
        if self.sub_type == QUESTION and isinstance(self.tool_info, dict):
            return questions.parse(self.tool_info.get("args"))
        may_be_one = self.type == "tool" and len(self.content) <= options.MAX_TEXT_LENGTH
        return questions.parse(self.content) if may_be_one else None


def preview(text: str, length: int) -> str:
    """The start of a text on one line, without the fences of its code blocks."""
    line = " ".join(_FENCE.sub("", text[: length * 20]).split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def made_id(ident: int) -> str:
    """The id under which a message is shown when it has none of its own. `ident_of` reverses it."""
    return f"tf-{ident:016x}"


def is_made_id(message_id: str) -> bool:
    return bool(_MADE_ID.fullmatch(message_id))


def ident_of(message_id: str) -> int:
    """The number that stands for an id in the tree's rows."""
    made = _MADE_ID.fullmatch(message_id)
    return int(made[1], 16) if made else hash64(message_id.encode(errors="surrogatepass"))


def read_item(item: Item) -> Message | None:
    data = plain_item(item)
    message = read(data)
    if message and is_unreadable(data):  # placeholders read alike, so tell them apart by their bytes
        message.digest = message.key_digest = hash64(item)
    return message


def read_write(item: Item, added_so_far: int | None = None) -> list[Message | None]:
    """The messages in a pending write, which holds one, a list, or LangGraph's `Overwrite` of a list.

    With `added_so_far`, it first refuses a list that would take a checkpoint past its limit on new messages.
    """
    data = plain_item(item)
    if is_unreadable(data):
        return [read_item(item)]
    listed = _listed(data)
    if added_so_far is not None:
        check_new_messages(added_so_far + len(listed))
    return [read(each) for each in listed]


def count_in_write(item: Item) -> int:
    """The length of what `read_write` gives. A long msgpack list states it, and is not decoded."""
    if width := _LENGTH_BYTES.get(item[:2]):
        return int.from_bytes(item[2 : 2 + width])
    return len(_listed(plain_item(item)))


def _listed(data: Any) -> list[Any]:
    data, _ = without_overwrite(data, of_messages=True)
    return data if isinstance(data, list) else [data]


def read(data: Any) -> Message | None:
    """`None` for what is not a message."""
    if is_unreadable(data):
        return notice(f"A value that the server cannot read: {data[UNREADABLE]}", data)
    data = _unwrapped(data)
    kind = text_of(data.get("message_type") or data.get("role") or data.get("type"))
    if not kind or kind == "remove":
        return None
    kind = _TYPES.get(kind, kind)
    extra = {**object_of(data.get("additional_kwargs")), **data}
    content = data.get("content")
    parts = read_parts(content, extra)
    only_text = parts == ([{"type": "text", "text": content}] if content else [])
    message = Message(
        type=kind,
        content=content if only_text and parts else joined(texts(parts), kind),
        id=text_of(data.get("message_id")) or text_of(data.get("id")),
        sub_type=text_of(extra.get("message_sub_type")),
        tool_calls=listed_calls(data) or other_calls(parts, extra),
        context=[_context(each) for each in objects_in(extra.get("additional_context"))],
        tool_call_id=text_of(data.get("tool_call_id")),
        tool_info=extra.get("tool_info"),
        failed=data.get("status") in ("error", "failure"),
        answer=object_of(extra.get(ANSWER)) or None,
        name=text_of(data.get("name")),
        parts=parts,
        stored=data,
        only_text=only_text,
    )
    for part in parts:
        if part["type"] == "tool_call":
            part.update(read_call(part))
    if extra.get("lc_source") == "summarization":
        message.type, message.sub_type = "system", SUMMARY
    elif message.answer:
        message.sub_type = ANSWER
    return message


def notice(text: str, stored: Any = None) -> Message:
    """What is shown in place of a message that cannot be read."""
    return Message("system", f"[{text}]", parts=[{"type": "text", "text": f"[{text}]"}], stored=stored)


def _unwrapped(data: Any) -> dict[str, Any]:
    """A message's fields, from whichever shorthand or envelope holds them."""
    if isinstance(data, str):
        return {"role": "user", "content": data}
    if isinstance(data, list) and len(data) == 2 and isinstance(data[0], str):
        return {"role": data[0], "content": data[1]}
    data = object_of(data)
    if data.get("lc") and isinstance(data.get("kwargs"), dict):  # LangChain's `dumpd`
        path = data.get("id")
        class_name = str(path[-1]) if isinstance(path, list) and path else ""
        return {"type": _CLASSES.get(class_name), **data["kwargs"]}
    if isinstance(data.get("data"), dict) and data.keys().isdisjoint(("content", "role", "message_type")):
        return {"type": data.get("type"), **data["data"]}  # LangChain's `message_to_dict`
    return data


def joined(pieces: Iterable[str], kind: str) -> str:
    """A model's reply is cut into blocks in mid-sentence, as at each citation. Other blocks are lines."""
    return ("" if kind == "agent" else "\n").join(pieces)


def _context(given: dict[str, Any]) -> dict[str, Any]:
    texts = {key: text_of(given.get(key), empty="") for key in ("id", "category", "content")}
    return {**texts, "metadata": given.get("metadata")}
