"""A conversation as a file: the whole tree as a transcript, or one branch as Markdown."""

import json
from collections import Counter
from typing import Any

from chat.messages.message import ANSWER, SUMMARY, Message
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from chat.tree.strands import Place, place_of

_ROLES = {"user": "user", "agent": "assistant", "tool": "tool", "system": "system"}


def transcript(conversation: Conversation) -> dict[str, Any]:
    tip = conversation.tip()
    entries = conversation.fill(conversation.everything())
    newest = conversation.strands.newest_end(place_of(tip)) if tip else None
    uses = Counter(entry.id for entry in entries)
    ids = {entry.place: entry.id if uses[entry.id] == 1 else entry.key for entry in entries}
    last_of: dict[Place, str] = {}  # the line that a message's children follow
    lines = []
    # The leaf that is last in the file ends the newest branch.
    for entry in sorted(entries, key=lambda entry: newest is not None and entry.place == place_of(newest)):
        own = ids[entry.place]
        line = {
            "id": own,
            "parent_id": last_of.get(conversation.strands.parent(entry.place)),
            **_line(entry.message),
        }
        lines.append(line if own == entry.id else {**line, "message_id": entry.id})
        last_of[entry.place] = own
        if entry.result:  # in the tree it is a part of its question
            last_of[entry.place] = f"{entry.key}-result"
            lines.append({"id": last_of[entry.place], "parent_id": own, **_line(entry.result)})
    workflow = conversation.workflow
    return {"id": workflow.thread_id, "title": workflow.title, "messages": lines}


def _line(message: Message) -> dict[str, Any]:
    parts = message.stored.get("content") if isinstance(message.stored, dict) else None
    calls = [
        {
            "id": call["id"],
            "type": "function",
            "function": {
                "name": call["name"] or "unknown",
                "arguments": call["args"] if isinstance(call["args"], str) else json.dumps(call["args"]),
            },
        }
        for call in message.tool_calls
    ]
    optional = {
        "name": message.name,
        "tool_calls": calls,
        "tool_call_id": message.tool_call_id,
        "status": message.failed and "error",
        "message_type": message.type not in _ROLES and message.type,
        "message_sub_type": message.sub_type,
        "additional_context": message.context,
        "tool_info": message.tool_info,
        ANSWER: message.answer,
    }
    in_parts = isinstance(parts, list) and all(isinstance(part, str | dict) for part in parts)
    return {
        "role": _ROLES.get(message.type, "system"),
        "content": parts if in_parts else message.content,
        **{key: value for key, value in optional.items() if value},
    }


def markdown(title: str, entries: list[Entry]) -> str:
    sections = [f"# {title}"]
    for entry in entries:
        message = entry.message
        sections.append(f"## {'Summary' if entry.sub_type == SUMMARY else entry.type.capitalize()}")
        sections.append(_fenced(message.content) if entry.type == "tool" else message.content)
        if entry.question:
            options = "\n".join(f"- {option['label']}" for option in entry.question["options"])
            sections.append(f"**{entry.question['question']}**\n\n{options}")
        else:
            sections += [
                _fenced(f"{call['name']}({json.dumps(call['args'], ensure_ascii=False)})")
                for call in message.tool_calls
            ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _fenced(text: str) -> str:
    fence = "```"
    while fence in text:
        fence *= 2
    return f"{fence}\n{text}\n{fence}"
