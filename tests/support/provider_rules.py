"""What OpenAI's Chat Completions and Anthropic's Messages refuse. Each function yields a request's faults."""

import base64
import hashlib
import json
import re

_IDENTIFIER = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_IMAGES = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8", "image/gif": b"GIF8", "image/webp": b"RIFF"}
_OPENAI_PARTS = {
    "system": {"text"},
    "user": {"text", "image_url", "file"},
    "assistant": {"text", "refusal"},
    "tool": {"text"},
}
_ANTHROPIC_BLOCKS = {
    "user": {"text", "image", "document", "tool_result"},
    "assistant": {"text", "tool_use", "thinking", "redacted_thinking"},
}


def openai_faults(request):
    waiting = set()
    for message in request["messages"]:
        role, content, calls = message["role"], message["content"], message.get("tool_calls", [])
        if "name" in message and not _IDENTIFIER.fullmatch(message["name"]):
            yield "A name does not match its pattern."
        if content == [] or (content is None and not calls):
            yield "A message has no content."
        for part in content if isinstance(content, list) else ():
            yield from _openai_part_faults(role, part)
        if role == "tool":
            if message["tool_call_id"] not in waiting:
                yield "A result does not follow its call."
            waiting.discard(message["tool_call_id"])
            continue
        if waiting:
            yield "A tool call has no result."
        waiting = {call["id"] for call in calls}
        if any(len(call_id) > 40 for call_id in waiting):
            yield "A call's id is over 40 characters."
        if not all(_IDENTIFIER.fullmatch(call["function"]["name"]) for call in calls):
            yield "A tool's name does not match its pattern."
    if waiting:
        yield "A tool call has no result."


def _openai_part_faults(role, part):
    if part["type"] not in _OPENAI_PARTS[role]:
        yield f"A {role} message cannot hold {part['type']}."
    elif part["type"] == "image_url":
        if not re.match(rf"https?://|data:({'|'.join(_IMAGES)});base64,", part["image_url"]["url"]):
            yield "An image is of an unsupported type."
    elif part["type"] == "file":
        file = part["file"]
        if not file.get("filename") or not file.get("file_data", "").startswith("data:application/pdf;"):
            yield "A file is not a PDF with a name."


def signature(request, place):
    """Anthropic binds thinking to the system prompt, the tools and the messages before it."""
    before = [request.get("system"), request.get("tools"), request["messages"][:place]]
    return hashlib.sha256(json.dumps(before, sort_keys=True).encode()).hexdigest()


def anthropic_faults(request):
    waiting, used, messages = [], [], request["messages"]
    for place, message in enumerate(messages):
        content = message["content"]
        blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
        if not blocks:
            yield "A message is empty."
        for block in blocks:
            yield from _anthropic_block_faults(message["role"], block)
            if block["type"] == "thinking" and block.get("signature") != signature(request, place):
                yield "A thinking block has no valid signature."
        if set(waiting) - {block.get("tool_use_id") for block in blocks[: len(waiting)]}:
            yield "A tool call has no result."
        if sum(block["type"] == "tool_result" for block in blocks) > len(waiting):
            yield "A result does not follow its call."
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        used += waiting
    if len(set(used)) < len(used):
        yield "Two calls have the same id."
    if not messages or messages[-1]["role"] != "user":
        yield "The conversation must end with a user message."


def _anthropic_block_faults(role, block):
    kind, source = block["type"], block.get("source", {})
    if kind not in _ANTHROPIC_BLOCKS[role]:
        yield f"A {role} message cannot hold {kind}."
    elif kind == "text" and not block["text"].strip():
        yield "A message is empty."
    elif kind == "tool_use" and not all(_IDENTIFIER.fullmatch(block[key]) for key in ("id", "name")):
        yield "A tool's name or id does not match its pattern."
    elif kind == "tool_result" and block.get("is_error") and not block["content"]:
        yield "An error result is empty."
    elif kind == "document" and source["type"] == "base64" and source["media_type"] != "application/pdf":
        yield "A document is not a PDF."
    elif kind == "image" and source["type"] == "base64":
        start = _IMAGES.get(source["media_type"])
        if not start or not base64.b64decode(source["data"]).startswith(start):
            yield "An image is not of its type, or of an unsupported one."
        if len(source["data"]) > 5 * 2**20:
            yield "An image is over 5 MB."
