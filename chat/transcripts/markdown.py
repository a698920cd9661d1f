"""One branch as Markdown, for people to read. Attachments are named, and not included."""

import json
from collections.abc import Iterator
from urllib.parse import quote

from chat.messages.loose import objects_in
from chat.messages.message import SUMMARY
from chat.messages.parts import Part, filename, is_attachment
from chat.tree.entries import Entry


def markdown(title: str, entries: list[Entry]) -> str:
    sections = [f"# {_one_line(title)}", *(section for entry in entries for section in _sections(entry))]
    return "\n\n".join(filter(None, sections)) + "\n"


def _sections(entry: Entry) -> Iterator[str]:
    message = entry.message
    yield f"## {'Summary' if entry.sub_type == SUMMARY else _one_line(entry.type.capitalize())}"
    date = f"{entry.created_at:%Y-%m-%d %H:%M} UTC" if entry.created_at else None
    yield _aside(" · ".join(filter(None, (message.name, message.model, date))))
    for part in message.parts:
        if part["type"] == "reasoning" and part.get("reasoning"):
            yield "\n".join(
                f"> {line}".rstrip() for line in ["**Reasoning**", "", *part["reasoning"].splitlines()]
            )
    yield _fenced(message.content) if entry.type == "tool" else message.content
    yield from map(_beside_text, message.parts)
    if entry.question:
        options = "\n".join(f"- {option['label']}" for option in entry.question["options"])
        yield f"**{entry.question['question']}**\n\n{options}"
    else:
        for call in message.tool_calls:
            yield _fenced(f"{call['name']}({json.dumps(call['args'], ensure_ascii=False)})")
    if entry.incomplete:
        yield _aside(entry.incomplete.notice)


def _beside_text(part: Part) -> str:
    """A line for an attachment or an unknown block, or the list of a text's citations."""
    if is_attachment(part):
        kind = "File" if part["type"] == "text-plain" else part["type"].capitalize()
        return _aside(": ".join(filter(None, (kind, _named(filename(part), part.get("url"))))))
    if part["type"] == "text":
        sources = (_named(each.get("title"), each.get("url")) for each in objects_in(part.get("annotations")))
        return "\n".join(f"- Source: {source}" for source in sources if source)
    if part["type"] in ("reasoning", "refusal", "tool_call"):
        return ""
    return _aside("A part that only the JSON export holds")


def _named(name: str | None, url: str | None) -> str:
    web = url and url.startswith(("http://", "https://"))
    link = f"<{quote(url or '', safe=':/?#[]@!$&()+,;=%', errors='replace')}>" if web else url
    return _one_line(" ".join(map(str, filter(None, (name, link)))))


def _aside(text: str) -> str:
    return f"*{_one_line(text)}*" if text else ""


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _fenced(text: str) -> str:
    fence = "```"
    while fence in text:
        fence *= 2
    return f"{fence}\n{text}\n{fence}"
