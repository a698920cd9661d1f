"""A conversation's whole tree as a transcript file, which an import reads back to the same."""

import json
import re
from collections import Counter
from typing import Any

from django.utils.http import content_disposition_header

from chat.messages.calls import listed_calls, say_more
from chat.messages.loose import object_of
from chat.messages.message import ANSWER, Message
from chat.transcripts.formats.openai import ROLES, TEXT_KEYS
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from chat.tree.versions import unfolded
from workflows.models import Workflow
from workflows.search import metadata

# Keys that mean something in a transcript. A message's own field of that name goes in `additional_kwargs`.
_RESERVED = {
    *("role", "type", "content", "id", "message_id", "parent_id", "before_id", "message_type", "name"),
    *("tool_calls", "invalid_tool_calls", "tool_call_id", "additional_kwargs", "lc", "kwargs"),
}
_LONGEST_NAME = 60


def download_headers(workflow: Workflow, extension: str) -> dict[str, str]:
    """Name the file after the title, without what a file system or a header would refuse."""
    printable = "".join(each if each.isprintable() else " " for each in workflow.title)
    name = " ".join(re.sub(r'[\\/:*?"<>|]', " ", printable).split())[:_LONGEST_NAME].strip(". ")
    filename = f"{name or f'workflow-{workflow.pk}'}.{extension}"
    return {"Content-Disposition": content_disposition_header(True, filename) or ""}


def transcript(conversation: Conversation) -> dict[str, Any]:
    workflow = conversation.workflow
    return {
        "id": workflow.thread_id,
        "title": workflow.title,
        "agent": workflow.agent,
        "created_at": workflow.created_at.isoformat(),
        "updated_at": workflow.updated_at.isoformat(),
        "metadata": metadata.of(workflow),
        "messages": _lines(conversation.fill(unfolded(conversation))),
    }


def _lines(entries: list[Entry]) -> list[dict[str, Any]]:
    uses = Counter(entry.id for entry in entries)
    ids = {entry.key: entry.id if uses[entry.id] == 1 else entry.key for entry in entries}
    last_of: dict[str, str] = {}  # the line that an entry's children follow
    lines = []
    for entry in entries:
        own = last_of[entry.key] = ids[entry.key]
        line = {"id": own, "parent_id": last_of[entry.parent.key] if entry.parent else None}
        line |= _fields(entry.message, entry.created_at_iso)
        if own != entry.id:
            line["message_id"] = entry.id
        if entry.incomplete and entry.incomplete.reason != "empty":  # some reasons depend on the message's id
            line["incomplete"] = entry.incomplete.reason
        if entry is entries[-1] and (younger := _next_sibling(entry, entries)):
            line["before_id"] = ids[younger.key]
        lines.append(line)
        if entry.result:  # in the tree it is a part of its question
            last_of[entry.key] = f"{entry.key}-result"
            lines.append({"id": last_of[entry.key], "parent_id": own, **_fields(entry.result, None)})
    return lines


def _next_sibling(leaf: Entry, entries: list[Entry]) -> Entry | None:
    """The newest branch's leaf is last in the file, so its place among its siblings must be said."""
    return next((each for each in entries if each.parent is leaf.parent and each.place > leaf.place), None)


def _fields(message: Message, created_at: str | None) -> dict[str, Any]:
    stored = object_of(message.stored)
    blocks = stored.get("content")
    in_blocks = isinstance(blocks, list) and all(isinstance(block, str | dict) for block in blocks)
    # A refusal beside the content is written as that field alone, and not also as the text.
    text = blocks if isinstance(blocks, str) else "" if blocks is None else message.content
    fields = {"role": ROLES.get(message.type, "system"), "content": blocks if in_blocks else text}
    known = {
        "name": message.name,
        "tool_call_id": message.tool_call_id,
        "status": message.failed and "error",
        "message_type": message.type not in ROLES and message.type,
        "message_sub_type": message.sub_type,
        "additional_context": message.context,
        "tool_info": message.tool_info,
        ANSWER: message.answer,
        "model": message.model,
        "created_at": created_at,
    }
    extra = dict(object_of(stored.get("additional_kwargs")))
    as_written = say_more(extra.get("tool_calls")) and listed_calls(extra) == message.tool_calls
    written_calls = extra.pop("tool_calls") if as_written else None
    fields |= _other_fields(stored, extra) | {key: value for key, value in known.items() if value}
    # OpenAI's older `function_call` is among the other fields. An empty list says that no block is a call.
    calls = [_call(each) for each in message.tool_calls if each["id"] or "function_call" not in fields]
    if calls or any(part["type"] == "tool_call" for part in message.parts):
        fields["tool_calls"] = written_calls or calls
    return fields


def _other_fields(stored: dict[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
    """What else the message holds, such as `weight` or `reasoning_content`, where an import expects it."""
    own = {key: value for key, value in stored.items() if key not in _RESERVED and not _is_empty(value)}
    if own.get("status") == "success":  # LangChain's default
        del own["status"]
    if "usage_metadata" in extra:  # as an import got it, with its details
        own.pop("usage_metadata", None)
    fields = {**extra, **own}
    nested = {key: fields.pop(key) for key in sorted({*_RESERVED, *TEXT_KEYS} & fields.keys())}
    kept = {key: value for key, value in fields.items() if not _is_empty(value)}
    return {**kept, "additional_kwargs": nested} if nested else kept


def _is_empty(value: Any) -> bool:
    return value is None or value in ([], {})


def _call(call: dict[str, Any]) -> dict[str, Any]:
    arguments = call["args"] if isinstance(call["args"], str) else json.dumps(call["args"])
    function = {"name": call["name"] or "unknown", "arguments": arguments}
    return {"id": call["id"], "type": "function", "function": function}
