"""LibreChat's export of one conversation, with its messages in a flat list or nested in `children`."""

from collections.abc import Iterator
from typing import Any

from chat.messages.loose import first_text, object_of, objects_in
from chat.messages.parts import reasoning_apart
from chat.transcripts.draft import Draft, objects, present, unused
from chat.transcripts.linking import PREVIOUS, Node
from chat.transcripts.transcript import SOURCE, Transcript

_NO_PARENT = "00000000-0000-0000-0000-000000000000"
_CONVERSATION_KEYS = ("title", "messages", "messagesTree", "options", "endpoint", "exportAt")
_MESSAGE_KEYS = (
    *("messageId", "parentMessageId", "conversationId", "isCreatedByUser", "children"),
    *("text", "content", "createdAt", "model", "finish_reason"),
)


def recognises(data: Any) -> bool:
    data = object_of(data)
    messages = objects_in(data.get("messagesTree") or data.get("messages"))
    if not messages:
        return "conversationId" in data and "recursive" in data
    return "isCreatedByUser" in messages[0] and "role" not in messages[0]


def parse(data: dict[str, Any]) -> Transcript:
    messages, options = data.get("messagesTree") or data.get("messages"), object_of(data.get("options"))
    draft = Draft(
        list(_nodes(messages)),
        id=data.get("conversationId"),
        title=data.get("title"),
        system=options.get("promptPrefix"),
        model=options.get("model"),
        created_at=data.get("createdAt"),
        updated_at=data.get("updatedAt"),
    )
    draft.leave_out(data, _CONVERSATION_KEYS)
    return draft.finish(messages)


def _nodes(messages: Any) -> Iterator[Node]:
    waiting = [(each, None) for each in reversed(objects(messages, "“messages”"))]
    while waiting:
        given, holder = waiting.pop()
        parent = holder or given.get("parentMessageId", PREVIOUS)
        own_id: Any = given.get("messageId")
        message = original = _message(given)
        if message["role"] == "assistant" and str(message["content"]).startswith((":::thinking", "<think>")):
            message = {**message, "content": reasoning_apart(message["content"])}
        yield Node(message, own_id, None if parent == _NO_PARENT else parent, original=original)
        waiting += [(each, own_id) for each in reversed(objects(given.get("children"), "“children”"))]


def _message(given: dict[str, Any]) -> dict[str, Any]:
    parts = given.get("content")
    parts = [each for each in parts if each is not None] if isinstance(parts, list) else parts
    blocks = [block for part in objects(parts, "A message's “content”") for block in _blocks(part)]
    texts = [str(block.get("text")) for block in blocks if block.get("type") == "text"]
    others = unused(given, _MESSAGE_KEYS)
    if given.get("text") and not texts:
        blocks.append({"type": "text", "text": given["text"]})
    elif given.get("text") and given["text"] != "".join(texts):  # LibreChat shows the parts
        others["text"] = given["text"]
    for key in ("files", "attachments"):
        blocks += [_file(each) for each in objects_in(given.get(key)) if each.get("file_id")]
    role = {"true": "user", "false": "assistant"}.get(str(given.get("isCreatedByUser")).lower())
    return {
        "id": given.get("messageId"),
        "role": role,
        "content": given["text"] if blocks == [{"type": "text", "text": given.get("text")}] else blocks,
        "created_at": given.get("createdAt"),
        **present(model=given.get("model"), finish_reason=given.get("finish_reason")),
        **present(**{SOURCE: others}),
    }


def _blocks(part: dict[str, Any]) -> list[dict[str, Any]]:
    """A part keeps what it says under the name of its type, as text or as `{value}`."""
    kind = str(part.get("type"))
    said = part.get(kind)
    text = said if isinstance(said, str) else first_text(object_of(said), "value")
    if kind in ("text", "error") and text is not None:
        return [{"type": "text", "text": text}] if text else []
    if kind == "think" and text is not None:
        return [{"type": "reasoning", "reasoning": text}]
    if kind == "image_file" and object_of(said).get("file_id"):
        return [{**_file(object_of(said)), "type": "image"}]
    call = {**object_of(said), **object_of(object_of(said).get("function"))}
    if kind == "tool_call" and call.get("name"):
        arguments = call.get("args", call.get("arguments"))
        use = {"type": "tool_call", "id": call.get("id"), "name": call["name"], "args": arguments}
        result = {"type": "tool_result", "tool_use_id": call.get("id"), "name": call["name"]}
        return [use] if call.get("output") is None else [use, {**result, "content": call["output"]}]
    return [{"type": "non_standard", "value": part} if kind == "tool_call" else part]


def _file(given: dict[str, Any]) -> dict[str, Any]:
    kind = "image" if str(given.get("type")).startswith("image/") else "file"
    return {
        "type": kind,
        "file_id": given["file_id"],
        **present(extras=present(filename=given.get("filename"))),
    }
