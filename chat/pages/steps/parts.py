"""What loads when a fold is opened: a value, a subgraph's messages, a file's versions.

Without scripts, each is a page of its own.
"""

import json
from itertools import chain
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse

from chat.messages.message import read
from chat.pages.base import page, render
from chat.pages.steps import folds
from chat.pages.steps.addresses import StepQuery, address_at, checkpoint_of, count_field, text_field
from chat.pages.steps.changes import locator
from checkpoints.encoding.json import plain, plain_fields, plain_item
from checkpoints.inspector import steps
from checkpoints.inspector.derived import FILES
from checkpoints.inspector.differences import place
from checkpoints.inspector.states import LazyState
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from threadfold.errors import NotFound
from threadfold.values import content_of
from workflows.conf import options
from workflows.limits import storable
from workflows.models import Workflow

_MESSAGES_PER_PAGE = 30
_VERSIONS_PER_PAGE = 20


class ValueQuery(StepQuery):
    difference = count_field()  # begin at one side of this difference, and not at the state
    side = forms.ChoiceField(required=False, choices=[("old", "old"), ("new", "new")])
    path = forms.JSONField(required=False)
    offset = count_field()
    download = forms.BooleanField(required=False)

    def clean_path(self) -> list[str | int]:
        path = self.cleaned_data["path"] or []
        if not isinstance(path, list) or not all(type(key) in (str, int) for key in path):
            raise forms.ValidationError("This must be a list of keys and positions.")
        return path


class MessagesQuery(StepQuery):
    offset = count_field()


class VersionsQuery(StepQuery):
    key = text_field()


@page("GET")
def value(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    query, reader = ValueQuery.of(request), Reader(workflow)
    header, path = checkpoint_of(reader, query), query["path"]
    data = _find(reader, header, query)
    if query["download"]:
        return _download(data, f"workflow-{workflow.pk}-{'value' if path else 'state'}")
    locate = locator(header, difference=query["difference"], side=query["side"])
    shown = folds.contents("", data, path, locate, query["offset"] or 0)
    return _part(request, workflow, header, "contents", place(tuple(path)) if path else "Value", fold=shown)


def _find(reader: Reader, header: CheckpointHeader, query: dict[str, Any]) -> Any:
    path = query["path"]
    try:
        if query["difference"]:
            step, _ = steps.read_step(reader, header)
            difference = list(chain(*step.changes.values()))[query["difference"] - 1]
            data = difference.old if query["side"] == "old" else difference.new
        else:
            state = LazyState(reader, header)
            data = plain_fields(state.values(path[:1] or state.channels))
        for key in path:
            data = data[key]
    except (LookupError, TypeError):
        raise NotFound("This step has no such value.") from None
    return data


def _download(data: Any, name: str) -> HttpResponse:
    if isinstance(data, str):
        text, kind, suffix = storable(data), "text/plain; charset=utf-8", "txt"
    else:
        text, kind, suffix = json.dumps(data, indent=2), "application/json", "json"
    return HttpResponse(
        text, kind, headers={"Content-Disposition": f'attachment; filename="{name}.{suffix}"'}
    )


def message_channel(header: CheckpointHeader) -> str | None:
    alive = [*(header.channel_keys or ()), *header.delta_channels()]
    return next((channel for channel in options.MESSAGE_CHANNELS if channel in alive), None)


@page("GET")
def messages(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    query, reader = MessagesQuery.of(request), Reader(workflow)
    header, start = checkpoint_of(reader, query), query["offset"] or 0
    channel, end = message_channel(header) or "", start + _MESSAGES_PER_PAGE
    items = content_of(LazyState(reader, header).value(channel) or [])
    items = items if isinstance(items, list) else []
    shown = [
        (message, locator(header)([channel, position]))
        for position, item in enumerate(items[start:end], start)
        if (message := read(plain_item(item)))
    ]
    more = len(items) > end and address_at(header, "step_messages", offset=end)
    return _part(request, workflow, header, "messages", "Messages", said=shown, more=more)


@page("GET")
def versions(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    query, reader = VersionsQuery.of(request), Reader(workflow)
    header, name = checkpoint_of(reader, query), query["key"]
    found, rest = steps.page(reader, header, _VERSIONS_PER_PAGE, under=(FILES, name))
    history = {"channel": FILES, "key": name, "head": header.thread_ts}
    listed = [
        {
            "step": step,
            "kind": first.kind if len(first.path) <= 2 and not first.line else "changed",
            "address": address_at(step.header, **history),
            "file": locator(step.header)([FILES, name]),
        }
        for step in found
        for first in step.changes[FILES]
    ]
    return _part(
        request,
        workflow,
        header,
        "versions",
        name,
        fold=_file(reader, header, name),
        versions=listed,
        more=rest and address_at(rest, start=rest.thread_ts, **history),
    )


def _file(reader: Reader, header: CheckpointHeader, name: str) -> folds.Fold | None:
    """`deepagents` keeps a file's text under `content`, beside its dates."""
    files = plain(LazyState(reader, header).value(FILES) or {})
    if not isinstance(files, dict) or name not in files:
        return None
    data, path = files[name], [FILES, name]
    if isinstance(data, dict) and "content" in data:
        data, path = data["content"], [*path, "content"]
    return folds.contents("", data, path, locator(header))


def _part(
    request: HttpRequest, workflow: Workflow, header: CheckpointHeader, name: str, title: str, **context: Any
) -> HttpResponse:
    part = f"steps/{name}.html"
    context |= {"workflow": workflow, "part": part, "title": title, "back": address_at(header)}
    return render(request, part if request.headers.get("HX-Request") else "steps/part.html", context)
