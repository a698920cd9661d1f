"""Open WebUI's export: `{id, title, chat}`, or a bare `chat`."""

import html
import json
import re
from typing import Any

from chat.messages.loose import first_text, object_of, objects_in
from chat.messages.parts import reasoning_apart
from chat.transcripts import fingerprint
from chat.transcripts.draft import Draft, objects, present, rank_by_date, unused
from chat.transcripts.linking import PREVIOUS, Node
from chat.transcripts.transcript import SOURCE, Transcript
from threadfold.errors import Invalid

_CHAT_KEYS = ("title", "chat", "history", "messages", "models", "params", "system", "meta", "tags", "files")
_MESSAGE_KEYS = (
    "id",
    "parentId",
    "childrenIds",
    "role",
    "content",
    "timestamp",
    "model",
    "usage",
    "files",
    "output",
)
# Open WebUI writes a reply's reasoning and tool calls into its text, each as a `<details>` element.
_DETAILS = re.compile(r'<details type="(reasoning|tool_calls)"([^>]*)>\s*<summary>[^<]*</summary>(.*)', re.S)
_ATTRIBUTE = re.compile(r' (\w+)="([^"]*)"')
_END = "</details>"


def recognises(data: Any) -> bool:
    data = object_of(data)
    in_chat = "messages" not in data and not object_of(data.get("chat")).keys().isdisjoint(
        ("history", "messages")
    )
    return in_chat or "messages" in object_of(data.get("history"))


def parse(data: dict[str, Any]) -> Transcript:
    chat = object_of(data.get("chat")) or data
    history, params = object_of(chat.get("history")), object_of(chat.get("params"))
    tree = history.get("messages") or {}
    if not isinstance(tree, dict) or not all(isinstance(each, dict) for each in tree.values()):
        raise Invalid("“history.messages” must be an object of messages by their ids.")
    if tree:  # `messages` beside it is only the open branch
        nodes = [_node({**each, "id": key}, each.get("parentId")) for key, each in tree.items()]
    else:
        nodes = [_node(each, PREVIOUS) for each in objects(chat.get("messages"), "“messages”")]
    # A bare chat has no id. That of its first message stays the same as the chat grows.
    first = min(nodes, key=lambda node: (bool(tree and node.parent), node.rank), default=None)
    draft = Draft(
        nodes,
        id=data.get("id") or chat.get("id") or (first and first.id),
        title=data.get("title") or chat.get("title"),
        system=params.get("system") or chat.get("system"),
        chosen_id=history.get("currentId") if tree else None,
        created_at=data.get("created_at") or chat.get("timestamp"),
        updated_at=data.get("updated_at"),
    )
    draft.leave_out({**data, **chat}, _CHAT_KEYS)
    transcript = draft.finish(chat.get("messages"))
    if chat is data and not data.get("id"):
        transcript.former_id = fingerprint.of_conversation(chat.get("messages"))
    return transcript


def _node(given: dict[str, Any], parent: Any) -> Node:
    text = given.get("content") or first_text(object_of(given.get("error")), "content") or ""
    if isinstance(text, str):
        blocks = _reply(text) if given.get("role") == "assistant" else _text(text)
    else:
        blocks = [dict(each) for each in objects(text, "The content of a message that is not text")]
    blocks = _with_output(blocks, objects(given.get("output"), "A message's “output”"))
    for block in [block for block in blocks if block.get("type") == "text"][-1:]:
        block.update(present(annotations=_citations(given)))
    blocks += map(_file, objects(given.get("files"), "A message's “files”"))
    message = {
        "id": given.get("id"),
        "role": given.get("role"),
        "content": text if blocks == [{"type": "text", "text": text}] else blocks,
        "created_at": given.get("timestamp"),
        **present(model=given.get("model"), usage=given.get("usage")),
        **present(**{SOURCE: unused(given, _MESSAGE_KEYS)}),
    }
    return Node(message, given.get("id"), parent, rank_by_date(given.get("timestamp")), original=given)


def _with_output(written: list[dict[str, Any]], output: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Newer versions keep a reply's steps in `output`. Its `content` is then empty, a copy, or an edit."""
    if any(block.get("type") != "text" for block in written):
        return written
    steps = [block for item in output for block in _output_blocks(item)]
    texts = [block.get("text") for block in steps if block.get("type") == "text"]
    if all(block.get("text") in texts for block in written):
        return steps
    return [block for block in steps if block.get("type") != "text"] + written


def _output_blocks(item: dict[str, Any]) -> list[dict[str, Any]]:
    """Reasoning and calls are already blocks that a message can hold."""
    if item.get("type") == "function_call_output":
        return [{"type": "tool_result", "tool_use_id": item.get("call_id"), "content": item.get("output")}]
    if item.get("type") != "message":
        return [item]
    content = item.get("content")
    parts = _text(content) if isinstance(content, str) else objects(content, "The content of an output")
    return [{**part, "type": "text"} if part.get("type") == "output_text" else dict(part) for part in parts]


def _text(text: str) -> list[dict[str, Any]]:
    return [{"type": "text", "text": text}] if text else []


def _reply(text: str) -> list[dict[str, Any]]:
    blocks: list[dict[str, Any]] = []
    used = start = 0
    while (end := text.find(_END, start)) >= 0:
        opening = text.rfind("<details ", start, end)
        start = end + len(_END)
        if (
            opening >= 0
            and (match := _DETAILS.match(text, opening, end))
            and (found := _details(*match.groups()))
        ):
            blocks += _text(text[used:opening].strip()) + found
            used = start
    return blocks + reasoning_apart(text[used:].lstrip("\n") if used else text)


def _details(kind: str, attributes: str, body: str) -> list[dict[str, Any]]:
    body = body.strip()
    if kind == "reasoning":
        quoted = html.unescape(body) if body.startswith("&gt;") else body
        return [{"type": "reasoning", "reasoning": re.sub(r"(?m)^> ?", "", quoted).strip()}]
    given = {key: html.unescape(value) for key, value in _ATTRIBUTE.findall(attributes)}
    if not given.get("name"):
        return []
    call = {"type": "tool_call", "id": given.get("id"), "name": given["name"]}
    call["args"] = _unquoted(given.get("arguments", ""))
    if "result" not in given and not body:
        return [call]
    result = {"type": "tool_result", "tool_use_id": given.get("id"), "name": given["name"]}
    result["content"] = "\n".join(filter(None, (_unquoted(given.get("result", "")), html.unescape(body))))
    return [call, {**unused(given, ("id", "name", "done", "arguments", "result")), **result}]


def _unquoted(text: str) -> str:
    """An attribute is JSON, so a text in it has quotation marks."""
    try:
        return json.loads(text) if text.startswith('"') else text
    except ValueError:
        return text


def _citations(given: dict[str, Any]) -> list[dict[str, Any]]:
    sources = (object_of(each.get("source")) for each in objects_in(given.get("sources")))
    found = (present(url=first_text(each, "url"), title=first_text(each, "name")) for each in sources)
    return [{"type": "citation", **each} for each in found if each]


def _file(given: dict[str, Any]) -> dict[str, Any]:
    """An image is in the file, or on Open WebUI's server. A document comes as the text read from it."""
    kind = "image" if given.get("type") == "image" else "file"
    url, name = first_text(given, "url") or "", first_text(given, "name")
    named = present(extras=present(filename=name))
    read_from_it = object_of(object_of(given.get("file")).get("data"))
    if text := first_text(read_from_it, "content") or first_text(given, "content"):
        return {"type": "text-plain", "text": text, **named}
    if url.startswith(("data:", "http://", "https://")):
        return {"type": kind, "url": url, **named}
    if file_id := first_text(given, "id") or url or name:
        return {"type": kind, "file_id": file_id, **named}
    return {"type": "non_standard", "value": given}
