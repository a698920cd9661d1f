"""A message's content as LangChain's standard blocks, from each spelling that providers and libraries use.

LangChain's own `content_blocks` needs a message object that names its provider, and does not read
LangChain.js. What it gives also varies with its version, and the message tree stores hashes of parts.
"""

import base64
import json
import mimetypes
import re
from typing import Any
from urllib.parse import unquote_to_bytes

from chat.messages.loose import first_text, object_of, objects_in, text_of
from threadfold.values import hash64

Part = dict[str, Any]

# The standard type of each block that holds a file or points to one.
_MEDIA_TYPES = {
    **dict.fromkeys(["image", "image_url", "input_image"], "image"),
    **dict.fromkeys(["audio", "input_audio"], "audio"),
    **dict.fromkeys(["file", "input_file", "document", "media"], "file"),
    "video": "video",
    "text-plain": "text-plain",
}
_THOUGHT = re.compile(r"\s*(?:<think>(.*?)(?:</think>|\Z)|:::thinking\n(.*?)(?:\n:::|\Z))\s*", re.DOTALL)


def read_parts(content: Any, fields: dict[str, Any]) -> list[Part]:
    """`fields` are the message's others, where some providers put reasoning, citations or a refusal."""
    if isinstance(content, list):
        parts = [_part(block) for block in content if block is not None]
    elif isinstance(content, str):
        parts = [{"type": "text", "text": content}] if content else []
    else:
        parts = [] if content is None else [{"type": "text", "text": json.dumps(content)}]
    if (cited := fields.get("annotations")) and parts and parts[-1]["type"] == "text":
        parts[-1].setdefault("annotations", [_annotation(each) for each in objects_in(cited)])
    thought = fields.get("reasoning_content") or fields.get("reasoning")
    if thought and isinstance(thought, (str, dict)) and all(part["type"] != "reasoning" for part in parts):
        parts.insert(0, _reasoning(thought if isinstance(thought, dict) else {"reasoning": thought}))
    if not parts and isinstance(refusal := fields.get("refusal"), str) and refusal:
        parts.append({"type": "refusal", "refusal": refusal})
    return parts


def reasoning_apart(text: str) -> list[dict[str, Any]]:
    """A reply's text as blocks. Some models begin it with reasoning, which their chat program folds away."""
    match = _THOUGHT.match(text)
    thought = [{"type": "reasoning", "reasoning": (match[1] or match[2] or "").strip()}] if match else []
    rest = text[match.end() :] if match else text
    return [*thought, {"type": "text", "text": rest}] if rest else thought


def texts(parts: list[Part]) -> list[str]:
    return [part[part["type"]] for part in parts if part["type"] in ("text", "refusal")]


def is_attachment(part: Part) -> bool:
    """Whether it is an image, a file, a sound or a video, stored here or elsewhere."""
    return part["type"] in _MEDIA_TYPES


def stored_hash(part: Part) -> str | None:
    """A name for the attachment's contents. `None` unless the message itself holds them."""
    contents = part.get("base64", part.get("text")) if is_attachment(part) else None
    return None if contents is None else f"{hash64(contents.encode(errors='surrogatepass')):016x}"


def stored_bytes(part: Part) -> bytes:
    """The contents of a part that has a `stored_hash`. `ValueError` if they are not base64."""
    if "base64" in part:
        return base64.b64decode(part["base64"] + "==", altchars="-_")  # some writers leave the padding out
    return part["text"].encode(errors="replace")


def filename(part: Part) -> str | None:
    return object_of(part.get("extras")).get("filename") or part.get("title")


def beyond_text(parts: list[Part]) -> list[Any]:
    """What tells these parts from others with the same text and tool calls, however they were spelled."""
    found: list[Any] = []
    for part in parts:
        kind = part["type"]
        if kind == "text":
            found += part.get("annotations", ())
        elif is_attachment(part):
            found.append([stored_hash(part) or part.get("url") or part.get("file_id"), filename(part)])
        elif kind not in ("refusal", "tool_call"):
            found.append(part)
    return found


def _part(block: Any) -> Part:
    if isinstance(block, str):
        return {"type": "text", "text": block}
    if not isinstance(block, dict):
        return {"type": "non_standard", "value": {"value": block}}
    kind = text_of(block.get("type")) or "text"  # Gemini and Bedrock give a text no type
    if kind == "non_standard" and isinstance(block.get("value"), dict):
        return {"type": kind, "value": block["value"]}
    part = _media(_MEDIA_TYPES[kind], block) if kind in _MEDIA_TYPES else _spoken(kind, block)
    return part or {"type": "non_standard", "value": block}


def _spoken(kind: str, block: dict[str, Any]) -> Part | None:
    """A block that a person or a model wrote, as opposed to an attachment."""
    match kind:
        case "text" | "input_text" | "output_text" | "text_delta" if isinstance(block.get("text"), str):
            cited = objects_in(block.get("annotations") or block.get("citations"))
            return _present(type="text", text=block["text"], annotations=[*map(_annotation, cited)] or None)
        case "refusal" if isinstance(block.get("refusal"), str):
            return {"type": "refusal", "refusal": block["refusal"]}
        case "reasoning" | "thinking" | "redacted_thinking" | "reasoning_content":
            return _reasoning(block)
        case "tool_call" | "tool_use" | "function_call":
            return {"type": "tool_call", **_call(block)}
        case "server_tool_call" | "server_tool_use":
            return {"type": "server_tool_call", **_call(block)}
        case "server_tool_result":
            return block
    return None


def _call(block: dict[str, Any]) -> dict[str, Any]:
    arguments: Any = next((block[key] for key in ("args", "input", "arguments") if key in block), {})
    return {"id": first_text(block, "call_id", "id"), "name": text_of(block.get("name")), "args": arguments}


def _reasoning(block: dict[str, Any]) -> Part:
    """Reasoning that the provider sent only in encrypted form has no text."""
    pieces = [
        block,
        object_of(block.get("reasoning_content")),
        *objects_in(block.get("summary")),
        *objects_in(block.get("content")),
    ]
    said = (first_text(piece, "reasoning", "thinking", "text") for piece in pieces)
    return _present(type="reasoning", reasoning="\n\n".join(filter(None, said)) or None)


def _annotation(given: dict[str, Any]) -> dict[str, Any]:
    flat = {**given, **object_of(given.get("url_citation"))}
    said = _present(
        url=first_text(flat, "url"),
        title=first_text(flat, "title", "document_title", "filename"),
        cited_text=first_text(flat, "cited_text", "citedText"),
    )
    if not said:
        wrapped = given.get("type") == "non_standard_annotation"
        return given if wrapped else {"type": "non_standard_annotation", "value": given}
    span = _present(
        start_index=flat.get("start_index", flat.get("startIndex")),
        end_index=flat.get("end_index", flat.get("endIndex")),
    )
    return {"type": "citation", **said, **span}


def _media(kind: str, block: dict[str, Any]) -> Part | None:
    flat = dict(block)
    for key in ("metadata", "extras", "image_url", "input_audio", "file", "source"):
        flat.update(object_of(block.get(key)))
    spelling = flat.get("source_type") or flat["type"]
    url = first_text(flat, "url", "image_url", "file_url", "file_uri")
    data = first_text(flat, "base64", "data", "file_data") or first_text(
        object_of(flat.get("data")), "$bytes"
    )
    text = first_text(flat, "text")
    name = first_text(flat, "filename", "name", "title")
    mime_type = first_text(flat, "mime_type", "mimeType", "media_type")
    file_id = first_text(flat, "file_id", "fileId") or (first_text(flat, "id") if spelling == "id" else None)

    if spelling == "text":  # the file's text itself, under whichever key
        kind, text, url, data = "text-plain", text or data or url, None, None
    if (inline := url or data) and inline.startswith("data:"):
        declared, data = _split_data_url(inline)
        url, mime_type = None, declared or mime_type
    if kind == "text-plain":
        mime_type = mime_type or "text/plain"
    elif kind == "audio" and (audio_format := first_text(flat, "format")):
        mime_type = mime_type or f"audio/{audio_format}"
    elif name and not mime_type:
        mime_type = mimetypes.types_map.get("." + name.rpartition(".")[2].lower())

    place = _present(base64=data, url=url, file_id=file_id, text=text if kind == "text-plain" else None)
    if not place:
        return None
    return {"type": kind, **place, **_present(mime_type=mime_type, extras=name and {"filename": name})}


def _split_data_url(url: str) -> tuple[str, str]:
    """Its media type, and its contents as base64."""
    head, _, data = url.partition(",")
    if not head.endswith(";base64"):
        data = base64.b64encode(unquote_to_bytes(data.encode(errors="replace"))).decode()
    return head.removeprefix("data:").partition(";")[0], data


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
