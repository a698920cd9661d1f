"""Stored values and links, as safe HTML."""

import json
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

from django.urls import reverse
from django.utils.html import format_html, format_html_join

from checkpoints.encoding.json import plain
from checkpoints.inspector.differences import Difference, place
from checkpoints.inspector.lineages import subgraph_head, subgraph_name
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from threadfold.errors import BrokenChain
from threadfold.values import State, Value, content_of, size_of
from workflows.limits import storable

_MOST_CHARACTERS = 50_000
_MOST_ITEMS = 50


def as_json(data: Any, kind: str = "") -> str:
    text = storable(json.dumps(data, indent=2, ensure_ascii=False))
    rest = len(text) - _MOST_CHARACTERS
    note = f"\n… and {rest:,} more characters" if rest > 0 else ""
    return format_html('<pre class="value {}" tabindex="0">{}{}</pre>', kind, text[:_MOST_CHARACTERS], note)


def folded(title: str, value: Value) -> str:
    content, facts = content_of(value), f"{size_of(value):,} bytes"
    if isinstance(content, list):
        facts = f"a list of {len(content):,}, {facts}" + f"; the last {_MOST_ITEMS} are shown" * (
            len(content) > _MOST_ITEMS
        )
        content = content[-_MOST_ITEMS:]
    html = "<details><summary><strong>{}</strong> ({})</summary>{}</details>"
    return format_html(html, title, facts, as_json(plain(content)))


def change(channel: str, found: list[Difference]) -> str:
    if all(each.kind == "added" and isinstance(each.path[-1], int) for each in found):
        verb = "appended"
    else:
        verb = "deleted" if (found[0].kind, found[0].path) == ("removed", (channel,)) else "changed"
    shown = [_difference(each) for each in found[:_MOST_ITEMS]]
    if len(found) > _MOST_ITEMS:
        shown.append(f"… and {len(found) - _MOST_ITEMS:,} more differences")
    html = "<details open><summary><strong>{}: {}</strong></summary>{}</details>"
    return format_html(html, channel, verb, lines(shown))


def _difference(difference: Difference) -> str:
    return format_html(
        "<code>{}</code> {}{}{}{}",
        place(difference.path),
        difference.kind,
        f" at line {difference.line}" if difference.line else "",
        as_json(difference.old, "old") if difference.kind != "added" else "",
        as_json(difference.new, "new") if difference.kind != "removed" else "",
    )


def subgraph_links(reader: Reader, namespaces: list[str], made: CheckpointHeader | None = None) -> list[str]:
    heads = (subgraph_head(reader, namespace, made) for namespace in namespaces)
    return [link("checkpointheader", head.pk, f"Subgraph {subgraph_name(head)}") for head in heads if head]


def channels(state: State) -> str:
    return lines(folded(channel, value) for channel, value in state.items())


def lines(parts: Iterable[str]) -> str:
    return format_html_join("", "<div>{}</div>", ((part,) for part in parts)) or "None"


def link(model: str, pk: int, text: str) -> str:
    return format_html('<a href="{}">{}</a>', reverse(f"admin:checkpoints_{model}_change", args=[pk]), text)


def or_damage(field: Callable[[Any, Any], str]) -> Callable[[Any, Any], str]:
    """A damaged checkpoint still has a page, which says what is wrong."""

    @wraps(field)
    def guarded(admin: Any, row: Any) -> str:
        try:
            return field(admin, row)
        except BrokenChain as error:
            return format_html('<p class="errornote">{}</p>', error)

    return guarded
