"""What loads when a fold is opened: a value, a subgraph's messages, a file's versions.

Without scripts, each is a page of its own.
"""

from typing import Any

from django.http import HttpRequest, HttpResponse

from chat.messages.message import read
from chat.pages.base import page, render
from chat.pages.steps.addresses import StepQuery, address_at, checkpoint_of, state_of, text_field, values_of
from checkpoints.encoding.json import plain, plain_item
from checkpoints.inspector import steps
from checkpoints.inspector.derived import FILES
from checkpoints.inspector.drawing import folds, values
from checkpoints.inspector.states import LazyState
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from threadfold.values import content_of
from workflows.conf import options
from workflows.models import Workflow

_MESSAGES_PER_PAGE = 30
_VERSIONS_PER_PAGE = 20


class ValueQuery(StepQuery, values.ValueForm):
    pass


class MessagesQuery(StepQuery):
    offset = values.count_field()


class VersionsQuery(StepQuery):
    key = text_field()


@page("GET")
def value(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    query, reader = ValueQuery.of(request), Reader(workflow)
    header = checkpoint_of(reader, query)
    if query["download"]:
        return values.download(reader, header, query)
    fold = values.contents(reader, header, query, values_of(header))
    return _part(request, workflow, header, "drawing/contents.html", fold.label, fold=fold)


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
        (message, state_of(header)([channel, position]))
        for position, item in enumerate(items[start:end], start)
        if (message := read(plain_item(item)))
    ]
    more = len(items) > end and address_at(header, "step_messages", offset=end)
    return _part(request, workflow, header, "steps/messages.html", "Messages", said=shown, more=more)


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
            "file": state_of(step.header)([FILES, name]),
        }
        for step in found
        for first in step.changes[FILES]
    ]
    return _part(
        request,
        workflow,
        header,
        "steps/versions.html",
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
    return folds.contents("", data, path, state_of(header))


def _part(
    request: HttpRequest, workflow: Workflow, header: CheckpointHeader, part: str, title: str, **context: Any
) -> HttpResponse:
    context |= {"workflow": workflow, "part": part, "title": title, "back": address_at(header)}
    return render(request, part if request.headers.get("HX-Request") else "steps/part.html", context)
