"""Lists of `{role, content}`: OpenAI's chat format, Anthropic's, and Threadfold's own export."""

from typing import Any

from chat.messages.loose import object_of, objects_in
from chat.transcripts.draft import Draft
from chat.transcripts.linking import PREVIOUS, Node, id_text
from chat.transcripts.transcript import Transcript
from threadfold.errors import Invalid

# The role in a file of each type of message.
ROLES = {"user": "user", "agent": "assistant", "tool": "tool", "system": "system"}
# Where other programs put a message's text, its id and its parent's.
TEXT_KEYS = ("parts", "text", "value", "message", "body", "Content")
_ID_KEYS = ("id", "message_id", "messageId", "uuid")
_PARENT_KEYS = ("parentId", "parentID", "parent", "parent_message_id", "parentMessageId", "parent_uuid")
_CONVERSATION_KEYS = ("id", "title", "messages", "system", "created_at", "updated_at", "agent", "metadata")


def recognises(data: Any) -> bool:
    return "messages" in object_of(data) or any("role" in each for each in objects_in(data))


def parse(data: Any) -> Transcript:
    data = {"messages": data} if isinstance(data, list) else object_of(data)
    return parse_as(data, data.get("messages"))


def parse_as(data: dict[str, Any], messages: Any) -> Transcript:
    """Read a conversation with `messages` in place of its own, which another module has converted."""
    if not isinstance(messages, list):
        raise Invalid("A conversation is an object with a list of “messages”, or a list of messages.")
    for number, each in enumerate(messages, 1):
        if not isinstance(each, dict):
            raise Invalid(f"Message {number} is not an object.")
    draft = Draft(
        _nodes(messages),
        id=data.get("id"),
        title=data.get("title"),
        model=data.get("model"),
        created_at=data.get("created_at"),
        updated_at=data.get("updated_at"),
    )
    fitting = {"system": str | list, "agent": str, "metadata": dict}
    misfits = {key for key, kind in fitting.items() if not isinstance(data.get(key), kind)}
    draft.system = None if "system" in misfits else data["system"]
    draft.leave_out(data, {*_CONVERSATION_KEYS, "model"} - misfits, only_words=False)
    transcript = draft.finish(data["messages"])
    transcript.agent = None if "agent" in misfits else data["agent"]
    transcript.metadata = object_of(data.get("metadata"))
    return transcript


def _nodes(messages: list[dict[str, Any]]) -> list[Node]:
    ids = [next((each[key] for key in _ID_KEYS if key in each), None) for each in messages]
    index_of = {id_text(each): index for index, each in enumerate(ids) if id_text(each)}
    parent_key = _parent_key(messages, set(index_of))
    nodes = []
    for each, own_id in zip(messages, ids, strict=True):
        has_id = "id" in each or (own_id is not None and parent_key != "parent_id")
        follows = parent_key is None or not (parent_key in each or has_id)
        # An export ends with the newest branch's leaf, and says which sibling that leaf is older than.
        before = index_of.get(id_text(each.get("before_id")))
        nodes.append(
            Node(
                _with_content(each),
                own_id,
                PREVIOUS if follows else each.get(parent_key or ""),
                rank=None if before is None else before - 0.5,
                original=each,
            )
        )
    return nodes


def _parent_key(messages: list[dict[str, Any]], ids: set[str | None]) -> str | None:
    """Another spelling counts only where it names a message, since `parent` could mean anything."""
    if any("parent_id" in each for each in messages):
        return "parent_id"
    return next(
        (key for key in _PARENT_KEYS if any(id_text(each.get(key)) in ids for each in messages)), None
    )


def _with_content(given: dict[str, Any]) -> dict[str, Any]:
    message = {key: value for key, value in given.items() if key != "before_id"}
    for key in TEXT_KEYS:
        text = message.get(key)
        blocks = isinstance(text, list) and all(isinstance(block, str | dict) for block in text)
        if text and (isinstance(text, str) or blocks) and message.get("content") in (None, "", []):
            message["content"] = message.pop(key)
    return message
