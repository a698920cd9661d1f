"""Claude's export: `conversations.json`."""

from collections import defaultdict, deque
from typing import Any

from chat.messages.loose import first_text, object_of, objects_in
from chat.transcripts.draft import Draft, objects, present, unused
from chat.transcripts.linking import PREVIOUS, Node
from chat.transcripts.transcript import SOURCE, Transcript

_NO_PARENT = "00000000-0000-4000-8000-000000000000"
# What is not read here is Claude's own: the account, the settings, and a summary that it wrote.
_CONVERSATION_KEYS = ("name", "chat_messages", "created_at", "updated_at", "account", "settings", "summary")
_MESSAGE_KEYS = ("uuid", "sender", "text", "content", "created_at", "parent_message_uuid", "attachments")


def recognises(data: Any) -> bool:
    return "chat_messages" in object_of(data) and "messages" not in data


def parse(data: dict[str, Any]) -> Transcript:
    messages = objects(data["chat_messages"], "“chat_messages”")
    linked = any(each.get("parent_message_uuid") for each in messages)  # older files hold one branch
    draft = Draft(
        [_node(each, number, linked) for number, each in enumerate(messages, 1)],
        id=data.get("uuid"),
        title=data.get("name"),
        model=data.get("model"),
        chosen_id=data.get("current_leaf_message_uuid") if linked else None,
        created_at=data.get("created_at"),
        updated_at=data.get("updated_at"),
    )
    draft.leave_out(data, _CONVERSATION_KEYS)
    return draft.finish(messages)


def _node(given: dict[str, Any], number: int, linked: bool) -> Node:
    blocks = _blocks(given, number)
    # `text` repeats the blocks, with a stand-in for each that is not text.
    if given.get("text") and not any(block.get("text") for block in blocks):
        blocks.append({"type": "text", "text": given["text"]})
    message = {
        "id": given.get("uuid"),
        "role": given.get("sender"),
        "content": [*blocks, *_attachments(given, number)],
        "created_at": given.get("created_at"),
        **present(**{SOURCE: unused(given, _MESSAGE_KEYS)}),
    }
    parent = given.get("parent_message_uuid", PREVIOUS) if linked else PREVIOUS
    return Node(message, given.get("uuid"), None if parent == _NO_PARENT else parent)


def _blocks(given: dict[str, Any], number: int) -> list[dict[str, Any]]:
    if isinstance(given.get("content"), str):
        return [{"type": "text", "text": given["content"]}]
    blocks = [dict(block) for block in objects(given.get("content"), f"The content of message {number}")]
    # By tool, the ids of calls without a result. Older files have none, so they are made here.
    waiting: dict[str | None, deque[Any]] = defaultdict(deque)
    for place, block in enumerate(blocks):
        name = first_text(block, "name")
        if block.get("type") == "tool_use":
            block["id"] = block.get("id") or f"call_{number}_{place}"
            waiting[name].append(block["id"])
        elif block.get("type") == "tool_result":
            calls = waiting[name] if name else next(filter(None, waiting.values()), None)
            if calls and not block.get("tool_use_id"):
                block["tool_use_id"] = calls.popleft()
        elif block.get("type") == "voice_note" and first_text(block, "text"):
            block["type"] = "text"
        elif cited := objects_in(block.get("citations")):
            block["citations"] = [{**object_of(each.get("details")), **each} for each in cited]
    return blocks


def _attachments(given: dict[str, Any], number: int) -> list[dict[str, Any]]:
    """An attachment comes with the text that Claude read from it. A file comes as a name alone."""
    blocks = {}
    for place, each in enumerate(objects(given.get("attachments"), f"The attachments of message {number}")):
        name = first_text(each, "file_name") or f"attachment-{place + 1}.txt"
        text = first_text(each, "extracted_content")
        contents = {"type": "text-plain", "text": text} if text else {"type": "file", "file_id": name}
        blocks[place, name] = {**contents, "extras": {"filename": name}}
    attached = {name for _, name in blocks}
    files = [
        {"type": "file", "file_id": first_text(each, "file_uuid") or name, "extras": {"filename": name}}
        for each in objects(given.get("files"), f"The files of message {number}")
        if (name := first_text(each, "file_name") or "unnamed") not in attached
    ]
    return [*blocks.values(), *files]
