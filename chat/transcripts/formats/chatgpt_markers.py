"""The markers in ChatGPT's text, at which its page draws a citation, a name or a gallery."""

import json
import re
from contextlib import suppress
from typing import Any

from chat.messages.loose import first_text, object_of, objects_in
from chat.transcripts.draft import present

Block = dict[str, Any]

_START, _SEPARATOR = "\ue200", "\ue202"
# A marker between private-use characters, an older one such as 【11†source】, or a mark by cited words.
_MARKER = re.compile("( ?)(?:\ue200([^\ue200\ue201]*)\ue201|【[^【】†]*†[^【】]*】)|[\ue203-\ue206]")


def cite(texts: list[Block], metadata: dict[str, Any]) -> None:
    """List the sources, and put ChatGPT's own Markdown in place of each marker that a reference quotes."""
    references = objects_in(metadata.get("content_references"))
    for reference in references:
        marker, shown = first_text(reference, "matched_text") or "", reference.get("alt")
        if _START in marker and isinstance(shown, str):
            for block in texts:
                block["text"] = block["text"].replace(marker, shown)
    sources = [
        *(object_of(each.get("metadata")) for each in objects_in(metadata.get("citations"))),
        *(item for each in references for item in objects_in(each.get("items")) or [each]),
    ]
    titles = {url: first_text(each, "title") for each in sources if (url := first_text(each, "url"))}
    if titles:
        cited = ({"type": "citation", **present(url=url, title=title)} for url, title in titles.items())
        texts[-1]["annotations"] = list(cited)


def without_markers(block: Block) -> list[Block]:
    """A text without the markers that `cite` left, and a block for each that is of an unknown kind."""
    unknown: list[Block] = []

    def words(match: re.Match[str]) -> str:
        kind, *fields = (match[2] or "cite").split(_SEPARATOR)
        if kind.endswith("entity"):
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                return match[1] + json.loads(fields[0])[1]  # after its category
        if not kind.endswith("cite"):
            unknown.append({"type": "non_standard", "value": {"type": kind, "fields": fields}})
        return match[1] + fields[0] if kind in ("url", "link_title") and fields else ""

    return [{**block, "text": _MARKER.sub(words, block["text"])}, *unknown]
