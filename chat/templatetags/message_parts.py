"""A message's parts, arranged for `conversation/parts.html`."""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from django import template

from chat.messages.attachments import download_name, safe_type, stored_size
from chat.messages.loose import text_of
from chat.messages.markdown import LONGEST_FORMATTED
from chat.messages.message import joined, preview
from chat.messages.parts import Part, filename, is_attachment, reasoning_apart, texts
from chat.tree.entries import Entry
from workflows.conf import options

register = template.Library()
_MOST_SHOWN = 100
_WEB_ADDRESS = re.compile(r"https?://", re.IGNORECASE)


@dataclass
class Shown:
    """`kind` is `text`, `reasoning`, `image`, `download`, `link`, `absent`, `cut` or `other`."""

    kind: str
    text: str = ""
    label: str = ""
    url: str | None = None
    size: int = 0
    value: Any = None


@register.filter
def shown_parts(entry: Entry) -> list[Shown]:
    """In order, with neighbouring texts joined. The card shows tool calls, and a tool result's text."""
    shown = []
    message = entry.message
    is_plain_reply = message.type == "agent" and message.only_text  # a local model's may begin with <think>
    own = reasoning_apart(message.content) if is_plain_reply else message.parts
    parts = (part for part in own if part["type"] != "tool_call")
    for is_text, run in groupby(parts, lambda part: part["type"] in ("text", "refusal")):
        if not is_text:
            shown += [_shown(entry, part) for part in run]
        elif entry.type != "tool" and (text := joined(texts(list(run)), entry.message.type)):
            shown.append(Shown("text", text))
    if len(shown) > _MOST_SHOWN:
        shown[_MOST_SHOWN:] = [Shown("cut", label=f"{len(shown) - _MOST_SHOWN:,} more parts")]
    return _within_limit(shown)


def _within_limit(shown: list[Shown]) -> list[Shown]:
    left = options.MAX_TEXT_LENGTH
    for number, part in enumerate(shown):
        if len(part.text) > left:
            hidden = sum(len(each.text) for each in shown[number:]) - left
            part.text = part.text[:left]
            return [*shown[: number + 1], Shown("cut", label=f"{hidden:,} more characters")]
        left -= len(part.text)
    return shown


@register.filter
def text_to_copy(entry: Entry) -> str:
    """A message's Markdown. It is empty for a message that is shown as typed, which the script copies."""
    question = entry.question["question"] if entry.question else ""
    text = "\n\n".join(filter(None, [entry.message.content, question]))
    return text if entry.type != "user" and len(text) <= LONGEST_FORMATTED else ""


@register.filter
def is_editable(entry: Entry) -> bool:
    return entry.type == "user" and len(entry.message.content) <= options.MAX_MESSAGE_LENGTH


@register.filter
def citations(entry: Entry) -> list[Shown]:
    """Each source once."""
    found: dict[tuple[str, str], Shown] = {}
    for part in entry.message.parts:
        for cited in part.get("annotations", ()) if part["type"] == "text" else ():
            if cited["type"] == "citation":
                url, quote = cited.get("url", ""), preview(cited.get("cited_text", ""), 200)
                label = preview(cited.get("title") or url or "Source", 120)
                found.setdefault(
                    (url, label if url else quote), Shown("link", quote, label, _web_address(url))
                )
    return list(found.values())[:_MOST_SHOWN]


def _shown(entry: Entry, part: Part) -> Shown:
    if part["type"] == "reasoning":
        return Shown("reasoning", part.get("reasoning", ""))
    if not is_attachment(part):
        value = part["value"] if part["type"] == "non_standard" else part
        return Shown("other", label=preview(text_of(value.get("type")) or "unknown", 60), value=value)
    if stored := entry.attachment_url(part):
        kind = "image" if safe_type(part) else "download"
        return Shown(kind, label=download_name(part), url=stored, size=stored_size(part))
    noun = "File" if part["type"] == "text-plain" else part["type"].capitalize()
    label = f"{noun}: {preview(filename(part) or part.get('url') or part['file_id'], 80)}"
    if remote := _web_address(part.get("url", "")):
        return Shown("link", label=label, url=remote)
    return Shown("absent", label=f"{label} (not stored here)")


def _web_address(url: str) -> str | None:
    return url if _WEB_ADDRESS.match(url) else None
