"""A message's content in forms that most providers take. Anything else becomes a note."""

import base64
import json
from typing import Any

from langchain_core.messages import BaseMessage

from chat.messages import parts
from chat.messages.attachments import image_type
from chat.messages.parts import Part

CONTEXT_HEADING = "\n\nContext attached to this message, as JSON:\n"
_PDF = "application/pdf"
_MEDIA_TYPES = (_PDF, "image/png", "image/jpeg", "image/gif", "image/webp")
_PDF_HEADER_BYTES = 8  # a few programs put a byte order mark first
_LONGEST_UNKNOWN = 2000
# Reasoning is valid only for the model that signed it, and calls are sent from `tool_calls`.
_NOT_SENT = ("reasoning", "tool_call", "server_tool_call")


def sendable(message: BaseMessage) -> str | list[Any]:
    """Text, or text with images and PDF files. Only a user's message may hold those."""
    blocks = [
        _block(part, takes_media=message.type == "human")
        for part in parts.read_parts(message.content, message.additional_kwargs)
        if part["type"] not in _NOT_SENT
    ]
    if context := message.additional_kwargs.get("additional_context"):
        blocks.append(_text(CONTEXT_HEADING + json.dumps(context, ensure_ascii=False, default=str)))
    if any(map(is_media, blocks)):
        return [block for block in blocks if is_media(block) or block["text"].strip()]
    text = ("" if message.type == "ai" else "\n").join(block["text"] for block in blocks)
    return text if text.strip() else ""


def is_media(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in ("image", "file")


def has_reasoning(message: BaseMessage) -> bool:
    found = parts.read_parts(message.content, message.additional_kwargs) if message.type == "ai" else []
    return any(part["type"] == "reasoning" for part in found)


def shortened(text: str, length: int) -> str:
    """The start and the end of a longer text. A question usually stands before or after what was pasted."""
    half = length // 2
    if len(text) <= length:
        return text
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters are left out here.]\n{text[-half:]}"


def encodable(text: str) -> str:
    return text.encode(errors="replace").decode()  # UTF-8 has no lone surrogates


def left_out(part: Part, why: str) -> Part:
    name = parts.filename(part) or part.get("url") or part.get("mime_type") or part["type"]
    return _text(f"[The attachment {name} is left out: {why}.]")


def _block(part: Part, *, takes_media: bool) -> Part:
    if texts := parts.texts([part]):
        return _text(texts[0])
    if not parts.is_attachment(part):
        unknown = json.dumps(part.get("value", part), ensure_ascii=False, default=str)
        return _text(f"[Content of an unknown kind: {unknown[:_LONGEST_UNKNOWN]}]")
    block = _attachment(part)
    return left_out(part, "it is not the user's") if is_media(block) and not takes_media else block


def _attachment(part: Part) -> Part:
    if "base64" not in part and "text" not in part:
        if part["type"] == "image" and part.get("url", "").startswith(("https://", "http://")):
            return {"type": "image", "url": part["url"]}
        return left_out(part, "it is stored elsewhere")
    try:
        contents = parts.stored_bytes(part)
    except ValueError:
        return left_out(part, "it is damaged")
    # By its first bytes, because a provider refuses a file that is not of the type that it claims.
    media_type = _PDF if b"%PDF-" in contents[:_PDF_HEADER_BYTES] else image_type(contents)
    if media_type not in _MEDIA_TYPES:
        return _text_file(part, contents)
    name = parts.filename(part)
    block = {"base64": base64.b64encode(contents).decode(), "mime_type": media_type}
    if media_type == _PDF:  # OpenAI insists on a name
        return {"type": "file", **block, "extras": {"filename": name or "document.pdf"}}
    return {"type": "image", **block, "extras": {"filename": name}}


def _text_file(part: Part, contents: bytes) -> Part:
    try:
        text = contents.decode("utf-8-sig")
    except UnicodeDecodeError:
        return left_out(part, "the model reads only images, PDF and UTF-8 text")
    return _text(f"[The attached file {parts.filename(part) or 'without a name'} reads:]\n{text}")


def _text(text: str) -> Part:
    return {"type": "text", "text": encodable(text)}
