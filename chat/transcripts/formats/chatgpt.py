"""ChatGPT's export: `conversations.json`, or in newer exports several such files."""

from typing import Any

from chat.messages.loose import first_text, object_of, objects_in, text_of
from chat.transcripts.draft import Draft, objects, present, rank_by_date, unused
from chat.transcripts.formats.chatgpt_markers import Block, cite, without_markers
from chat.transcripts.linking import Node
from chat.transcripts.transcript import SOURCE, Transcript
from threadfold.errors import Invalid

_CONVERSATION_KEYS = ("title", "mapping", "moderation_results", "safe_urls", "blocked_urls")
_MESSAGE_KEYS = ("id", "author", "content", "create_time", "recipient")
# The keys that hold the text of each type of content that is only text.
_INSTRUCTIONS = {
    "user_editable_context": ("user_profile", "user_instructions"),
    "model_editable_context": ("model_set_context",),
}
_TEXTS = {
    **_INSTRUCTIONS,
    **dict.fromkeys(["code", "execution_output"], ("text",)),
    **dict.fromkeys(["tether_quote", "sonic_webpage"], ("title", "url", "text")),
    "tether_browsing_display": ("summary", "result"),
    "system_error": ("name", "text"),
}


def recognises(data: Any) -> bool:
    return object_of(data).get("mapping") is not None and "messages" not in data


def parse(data: dict[str, Any]) -> Transcript:
    mapping = data["mapping"]
    if not isinstance(mapping, dict) or not all(isinstance(node, dict) for node in mapping.values()):
        raise Invalid("“mapping” must be an object of nodes by their ids.")
    model = data.get("default_model_slug")
    draft = Draft(
        [_node(key, mapping) for key in _oldest_first(mapping)],
        id=data.get("conversation_id") or data.get("id"),
        title=data.get("title"),
        model=None if model == "auto" else model,
        chosen_id=data.get("current_node"),
        created_at=data.get("create_time"),
        updated_at=data.get("update_time"),
    )
    draft.leave_out(data, _CONVERSATION_KEYS)
    return draft.finish(mapping)


def _oldest_first(mapping: dict[str, Any]) -> list[str]:
    """By time. Where siblings have none, their parent's `children` gives the order."""
    lists = (node["children"] for node in mapping.values() if isinstance(node.get("children"), list))
    place = {text_of(child): n for children in lists for n, child in enumerate(children)}
    times = {key: object_of(node.get("message")).get("create_time") for key, node in mapping.items()}
    return sorted(mapping, key=lambda key: (rank_by_date(times[key]), place.get(key, 0)))


def _node(key: str, mapping: dict[str, Any]) -> Node:
    """A later import knows a message by its `original` text, so that must never change for the same file."""
    message = original = _message(key, mapping)
    if message and message["role"] == "assistant":
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        is_reasoning = mapping[key]["message"].get("channel") == "analysis"
        shown = [each for block in blocks for each in _as_shown(block, is_reasoning)]
        message = message if shown == blocks else {**message, "content": shown}
    return Node(message, key, mapping[key].get("parent"), original=original)


def _as_shown(block: Block, is_reasoning: bool) -> list[Block]:
    if block["type"] != "text":
        return [block]
    return [{"type": "reasoning", "reasoning": block["text"]}] if is_reasoning else without_markers(block)


def _message(key: str, mapping: dict[str, Any]) -> dict[str, Any] | None:
    given = mapping[key].get("message")
    if given is None:
        return None
    if not isinstance(given, dict) or not isinstance(given.get("content"), dict | None):
        raise Invalid(f"The message of node {key!r} must be an object, and so must its “content”.")
    author, content, metadata = (object_of(given.get(name)) for name in ("author", "content", "metadata"))
    blocks, used = _blocks(content)
    blocks = blocks or _instructions(metadata)
    blocks += _attachments(metadata, blocks)
    role, hidden = author.get("role"), metadata.get("is_visually_hidden_from_conversation") is True
    if str(content.get("content_type")) in _INSTRUCTIONS or (hidden and role == "user"):
        role = "system"
    if not blocks and (hidden or role == "system"):
        return None

    message: dict[str, Any] = {"id": key, "role": role, "created_at": given.get("create_time")}
    others = {**unused(given, _MESSAGE_KEYS), **present(content=unused(content, ("content_type", *used)))}
    message.update(present(name=author.get("name"), model=metadata.get("model_slug"), **{SOURCE: others}))
    message.update(present(finish_reason=object_of(metadata.get("finish_details")).get("type")))
    texts = [block for block in blocks if block["type"] == "text"]
    if tool := _tool_called(given):
        arguments = "\n".join(block["text"] for block in texts)
        message["tool_calls"] = [{"id": key, "name": tool, "args": _arguments(arguments)}]
        blocks = [block for block in blocks if block["type"] != "text"]
    elif texts:
        cite(texts, metadata)
        if role == "assistant" and content.get("content_type") == "code":
            texts[0]["text"] = f"```\n{texts[0]['text']}\n```"
    parent = text_of(mapping[key].get("parent"))
    if role == "tool" and _tool_called(object_of(object_of(mapping.get(parent or "")).get("message"))):
        message["tool_call_id"] = parent
    plain = len(blocks) == 1 and blocks[0].keys() == {"type", "text"} and blocks[0]["type"] == "text"
    return {**message, "content": blocks[0]["text"] if plain else blocks}


def _tool_called(given: dict[str, Any]) -> str | None:
    """A call is a message of the assistant to another recipient than `all`."""
    recipient = first_text(given, "recipient")
    return (
        recipient
        if object_of(given.get("author")).get("role") == "assistant" and recipient != "all"
        else None
    )


def _arguments(text: str) -> Any:
    """Some tools take a JSON object, which is read later. Others take code or words."""
    return text if text.startswith("{") else {"input": text}


def _blocks(content: dict[str, Any]) -> tuple[list[Block], tuple[str, ...]]:
    """The content as standard blocks, and which of its keys they hold."""
    kind = str(content.get("content_type"))
    if isinstance(content.get("parts"), list):
        return [_part(part) for part in content["parts"] if part not in ("", None)], ("parts",)
    if kind in _TEXTS and all(isinstance(content.get(key), str | None) for key in _TEXTS[kind]):
        text = "\n\n".join(filter(None, map(content.get, _TEXTS[kind])))
        return [{"type": "text", "text": text}] if text else [], _TEXTS[kind]
    if kind == "thoughts":
        thoughts = objects(content.get("thoughts"), "A message's “thoughts”")
        said = (first_text(thought, key) for thought in thoughts for key in ("summary", "content"))
        return [{"type": "reasoning", "reasoning": "\n\n".join(filter(None, said))}], ("thoughts",)
    if kind == "reasoning_recap" and (recap := first_text(content, "content")):
        return [{"type": "reasoning", "reasoning": recap}], ("content",)
    return [_unknown(content)] if unused(content, ["content_type"]) else [], tuple(content)


def _instructions(metadata: dict[str, Any]) -> list[Block]:
    """Older exports have custom instructions only in the metadata of a blank system message."""
    given = object_of(metadata.get("user_context_message_data"))
    text = "\n\n".join(filter(None, (first_text(given, key) for key in given)))
    return [{"type": "text", "text": text}] if text else []


def _part(part: Any) -> Block:
    if not isinstance(part, dict):
        return {"type": "text", "text": str(part)}
    if part.get("content_type") == "audio_transcription" and first_text(part, "text"):
        return {"type": "text", "text": part["text"]}
    if pointer := first_text(part, "asset_pointer") or first_text(
        object_of(part.get("audio_asset_pointer")), "asset_pointer"
    ):
        kind = "image" if part.get("content_type") == "image_asset_pointer" else "audio"
        return {"type": kind, "file_id": pointer.rpartition("://")[2], "extras": {SOURCE: part}}
    return _unknown(part)


def _unknown(content: dict[str, Any]) -> Block:
    return {"type": "non_standard", "value": {"type": content.get("content_type"), **content}}


def _attachments(metadata: dict[str, Any], blocks: list[Block]) -> list[Block]:
    """The uploaded files. An image is listed here too, though it is already a part."""
    known = [block.get("file_id") for block in blocks]
    return [
        {"type": "file", "file_id": each["id"], "extras": present(filename=each.get("name"))}
        for each in objects_in(metadata.get("attachments"))
        if first_text(each, "id") and each["id"] not in known
    ]
