"""Finding what a conversation holds and no page would show, so that no file is misread in silence."""

import re
from collections.abc import Iterator
from typing import Any

from chat.messages.loose import object_of, objects_in, text_of
from chat.messages.message import Message
from chat.transcripts.transcript import SOURCE, Line, Note

_UNKNOWN = "Part of a message is of a kind that Threadfold does not know. It is kept, and shown as raw data."
_WORDS = re.compile(r"[^\W\d]\W?\s+[^\W\d]|[^\x00-\x7f]")
# A blank message that has only these hides no text.
_BOOKKEEPING = {
    *("role", "type", "name", "status", "created_at", "timestamp", "model", "usage", "usage_metadata"),
    *("tool_call_id", "message_type", "message_sub_type", "tool_info", "additional_context", "incomplete"),
    *(
        "finish_reason",
        "stop_reason",
        "response_metadata",
        "additional_kwargs",
        "metadata",
        "content",
        SOURCE,
    ),
}
_ID_KEY = re.compile(r"(?i)(message_?|before_|parent_?(message_?)?)?(uu)?id|parent")


def holds_words(value: Any) -> bool:
    """Whether any text in it reads like prose, as ids, dates, addresses and switches do not."""
    waiting = [value]
    for each in waiting:  # the list grows
        if isinstance(each, str) and _WORDS.search(each):
            return True
        waiting += each.values() if isinstance(each, dict) else each if isinstance(each, list) else ()
    return False


def is_readable(message: Message) -> bool:
    known = (part for part in message.parts if part["type"] not in ("non_standard", "text"))
    return bool(
        message.content.strip() or message.tool_calls or message.context or message.tool_info or any(known)
    )


def notes_about(line: Line) -> Iterator[Note]:
    where = f"message {line.number}"
    unknown = (
        part["value"] for each in line.messages for part in each.parts if part["type"] == "non_standard"
    )
    kinds = {(text_of(value.get("type")) or "no type")[:50] for value in unknown}
    for kind in sorted(kinds - {"token_budget"}):  # Claude's exports have these, and they say nothing
        yield Note(_UNKNOWN, f"{where}, {kind}")
    if key := _hiding_field(line.message):
        yield Note(f"A message's field “{key[:50]}” is stored, but not shown.", where)


def _hiding_field(message: Message) -> str | None:
    """A field that may hold the message's replies or, if it is blank, its text."""
    blank = not message.parts and not message.tool_calls
    for key, value in message.stored.items():
        if value and key not in _BOOKKEEPING and not _ID_KEY.fullmatch(key):
            replies = any("role" in each for each in objects_in(value))
            if replies or (blank and isinstance(value, str | list | dict)):
                return key
    others = object_of(message.stored.get(SOURCE)) if blank else {}
    return next((key for key in others if key != "metadata" and holds_words(others[key])), None)
