"""Stored values and links, as safe HTML."""

import json
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

from django.urls import reverse
from django.utils.html import format_html, format_html_join

from checkpoints.encoding.json import plain
from checkpoints.inspector.lineages import subgraph_head, subgraph_name
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from threadfold.errors import BrokenChain
from threadfold.values import State, Value, content_of, size_of
from workflows.limits import storable

_MOST_CHARACTERS = 50_000
_MOST_ITEMS = 50


def as_json(data: Any) -> str:
    text = storable(json.dumps(data, indent=2, ensure_ascii=False))
    rest = len(text) - _MOST_CHARACTERS
    note = f"\n… and {rest:,} more characters" if rest > 0 else ""
    return format_html('<pre class="value" tabindex="0">{}{}</pre>', text[:_MOST_CHARACTERS], note)


def folded(title: str, value: Value) -> str:
    content, facts = content_of(value), f"{size_of(value):,} bytes"
    if isinstance(content, list):
        facts = f"a list of {len(content):,}, {facts}"
        if len(content) > _MOST_ITEMS:
            facts += f"; the last {_MOST_ITEMS} are shown"
        content = content[-_MOST_ITEMS:]
    html = "<details><summary><strong>{}</strong> ({})</summary>{}</details>"
    return format_html(html, title, facts, as_json(plain(content)))


def subgraph_links(reader: Reader, namespaces: list[str], made: CheckpointHeader | None = None) -> list[str]:
    heads = (subgraph_head(reader, namespace, made) for namespace in namespaces)
    return [link("checkpointheader", head.pk, f"Subgraph {subgraph_name(head)}") for head in heads if head]


def channels(state: State) -> str:
    return lines(folded(channel, value) for channel, value in state.items())


def lines(parts: Iterable[str]) -> str:
    return format_html_join("", "<div>{}</div>", ((part,) for part in parts)) or "None"


def link(model: str, pk: int, text: str) -> str:
    return format_html('<a href="{}">{}</a>', reverse(f"admin:checkpoints_{model}_change", args=[pk]), text)


def storable_page(response: Any) -> Any:
    """Stored text can hold a lone surrogate, which has no UTF-8."""
    response.content = storable(response.rendered_content)
    return response


def or_damage(field: Callable[[Any, Any], str]) -> Callable[[Any, Any], str]:
    """A damaged checkpoint still has a page, which says what is wrong."""

    @wraps(field)
    def guarded(admin: Any, row: Any) -> str:
        try:
            return field(admin, row)
        except BrokenChain as error:
            return format_html('<p class="errornote">{}</p>', error)

    return guarded
