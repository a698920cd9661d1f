"""Assistants: a default one for each graph, and those that the caller has saved with settings."""

import json
import uuid
from contextlib import AbstractContextManager, suppress
from typing import Any, Literal, cast, get_type_hints

from django.http import HttpResponse
from django.utils import timezone
from langgraph.pregel import Pregel
from pydantic import PydanticUserError, TypeAdapter
from typing_extensions import TypedDict

from chat.engine import graphs, project
from chat.models.sdk import Assistant
from chat.sdk.base import (
    Body,
    Call,
    Limit,
    NotSupported,
    Object,
    Offset,
    Unprocessable,
    contains,
    page_response,
    selected,
)
from chat.sdk.callers import passes
from threadfold.errors import Conflict, Invalid, NotFound
from workflows import limits
from workflows.db import rows
from workflows.db.connections import write_transaction
from workflows.search import metadata
from workflows.secrets import is_secret, without_secrets

_MOST_SAVED = 1000
_MOST_BYTES = 256 * 1024
_STARTED = timezone.now()


class Changes(Body):
    graph_id: str | None = None
    name: str | None = None
    description: str | None = None
    config: Object | None = None
    context: Object | None = None
    metadata: Object = {}


class NewAssistant(Changes):
    graph_id: str
    config: Object = {}
    context: Object = {}
    assistant_id: uuid.UUID | None = None
    if_exists: Literal["raise", "do_nothing"] = "raise"


class Search(Body):
    graph_id: str | None = None
    name: str = ""
    metadata: Object = {}
    limit: Limit = 10
    offset: Offset = 0
    sort_by: Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"] = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: list[str] = []


class Options(Body):
    xray: int | bool = False
    recurse: bool = False
    delete_threads: bool = False


def create(call: Call) -> Object:
    body = call.body(NewAssistant)
    value = {**dict(body), "assistant_id": body.assistant_id or uuid.uuid4()}
    wanted = call.authorize("assistants", "create", value)
    assistant = Assistant(owner_id=call.owner_id, assistant_id=value["assistant_id"])
    with write_transaction():
        if existing := _stored_or_default(call, assistant.assistant_id):
            if body.if_exists == "raise" or not _is_visible(existing, wanted):
                raise Conflict(f"The assistant {assistant.assistant_id} already exists.")
            return _shown(existing)
        if Assistant.objects.filter(owner=call.owner_id).count() >= _MOST_SAVED:
            raise Invalid(f"An account can save at most {_MOST_SAVED:,} assistants.")
        return _save(call, assistant, value)


def get(call: Call, assistant_id: str) -> Object:
    return _shown(find(call, assistant_id))


def update(call: Call, assistant_id: str) -> Object:
    value = {**dict(call.body(Changes)), "assistant_id": _as_id(assistant_id)}
    wanted = call.authorize("assistants", "update", value)
    with write_transaction():
        assistant = _existing(call, assistant_id, wanted)
        assistant.version += 1
        return _save(call, assistant, value)


def delete(call: Call, assistant_id: str) -> None:
    if call.query(Options).delete_threads:
        raise NotSupported("`delete_threads`", "Search for the assistant's threads and delete each one.")
    wanted = call.authorize("assistants", "delete", {"assistant_id": _as_id(assistant_id)})
    assistant = _existing(call, assistant_id, wanted)
    if assistant.pk is None:
        raise Conflict("A graph's default assistant cannot be deleted.")
    with write_transaction():
        assistant.delete()


def search(call: Call) -> HttpResponse:
    body = call.body(Search)
    found = sorted(
        _matching(call, body), key=lambda each: each[body.sort_by], reverse=body.sort_order == "desc"
    )
    page = [selected(each, body.select) for each in found[body.offset : body.offset + body.limit]]
    return page_response(page, body.offset, body.limit)


def count(call: Call) -> int:
    return len(_matching(call, call.body(Search)))


def drawing(call: Call, assistant_id: str) -> Object:
    with _open(call, find(call, assistant_id)) as graph:
        return graph.get_graph(xray=call.query(Options).xray).to_json()


def schemas(call: Call, assistant_id: str) -> Object:
    assistant = find(call, assistant_id)
    with _open(call, assistant) as graph:
        return _schemas(assistant.graph_id, graph)


def subgraphs(call: Call, assistant_id: str, namespace: str | None = None) -> Object:
    assistant = find(call, assistant_id)
    with _open(call, assistant) as graph:
        found: Any = graph.get_subgraphs(namespace=namespace, recurse=call.query(Options).recurse)
        return {name: _schemas(assistant.graph_id, each) for name, each in found if isinstance(each, Pregel)}


def find(call: Call, assistant_id: str) -> Assistant:
    """The assistant with this id, or the default one of the graph with this name."""
    value = {"assistant_id": _as_id(assistant_id), "metadata": {}}
    return _existing(call, assistant_id, call.authorize("assistants", "read", value))


def find_to_run(call: Call, assistant_id: str) -> Assistant:
    """The handlers of `threads.create_run` decide who may run a default assistant."""
    assistant = _existing(call, assistant_id, {})
    return assistant if _is_default(assistant) else find(call, assistant_id)


def split_settings(config: Object, context: Object) -> tuple[Object, Object]:
    """The config without `configurable`, and the context. To a graph, those two hold the same values."""
    rest = dict(config)
    configurable = rest.pop("configurable", None)
    if not isinstance(configurable, dict | None):
        raise Unprocessable("config.configurable must be an object.")
    if configurable and context and configurable != context:
        raise Invalid("Send config.configurable or context, but not both.")
    return rest, context or configurable or {}


def graph_names(call: Call) -> list[str]:
    """End users get only the project's graphs, since the project's `auth` was written for those."""
    return project.graph_names() if call.end_user else graphs.names()


def _as_id(id_or_name: str) -> uuid.UUID:
    with suppress(ValueError):
        if id_or_name not in graphs.names():
            return uuid.UUID(id_or_name)
    return Assistant.default_id(limits.storable(id_or_name))


def _defaults(call: Call) -> dict[uuid.UUID, Assistant]:
    current = project.current()
    return {
        Assistant.default_id(name): Assistant(
            owner_id=call.owner_id,
            assistant_id=Assistant.default_id(name),
            graph_id=name,
            name=name,
            description=(current and current.description(name)) or "",
            metadata={"created_by": "system"},
            created_at=_STARTED,
            updated_at=_STARTED,
        )
        for name in graph_names(call)
    }


def _stored_or_default(call: Call, assistant_id: uuid.UUID) -> Assistant | None:
    stored = rows.first(Assistant, owner_id=call.owner_id, assistant_id=assistant_id)
    return stored or _defaults(call).get(assistant_id)


def _existing(call: Call, assistant_id: str, wanted: Any) -> Assistant:
    assistant = _stored_or_default(call, _as_id(assistant_id))
    if assistant is None or not _is_visible(assistant, wanted):
        raise NotFound(
            f"There is no assistant {assistant_id!r}. The graphs are: {', '.join(graph_names(call))}."
        )
    return assistant


def _is_default(assistant: Assistant) -> bool:
    return assistant.assistant_id == Assistant.default_id(assistant.graph_id)


def _is_visible(assistant: Assistant, wanted: Any) -> bool:
    """A filter by owner must not hide a default assistant, which `RemoteGraph` needs."""
    return _is_default(assistant) or passes(assistant.metadata, wanted)


def _matching(call: Call, body: Search) -> list[Object]:
    value = {
        "graph_id": body.graph_id,
        "metadata": dict(body.metadata),
        "limit": body.limit,
        "offset": body.offset,
    }
    wanted = call.authorize("assistants", "search", value)
    stored = {each.assistant_id: each for each in Assistant.objects.filter(owner=call.owner_id)}
    return [
        _shown(each)
        for each in {**_defaults(call), **stored}.values()
        if _is_visible(each, wanted)
        and body.graph_id in (None, each.graph_id)
        and body.name.casefold() in each.name.casefold()
        and contains(
            without_secrets(each.metadata), body.metadata if _is_default(each) else value["metadata"]
        )
    ]


def _save(call: Call, assistant: Assistant, value: Object) -> Object:
    changes = {name: value[name] for name in Changes.model_fields if value.get(name) is not None}
    if changes.get("graph_id", assistant.graph_id) not in graph_names(call):
        raise NotFound(f"There is no such graph. The graphs are: {', '.join(graph_names(call))}.")
    changes["metadata"] = metadata.patched(assistant.metadata, changes.get("metadata", {}))
    config, context = split_settings(changes.get("config", assistant.config), changes.get("context", {}))
    changes["config"] = _keeping_secrets(assistant.config, config)
    if context or "context" in changes:
        changes["context"] = _keeping_secrets(assistant.context, context)
    _check_storable(changes)
    for name, each in {**changes, "updated_at": timezone.now()}.items():
        setattr(assistant, name, each)
    assistant.save()
    return _shown(assistant)


def _keeping_secrets(old: Any, new: Any) -> Any:
    """A client is never shown a secret, so sending back what it read must not erase one."""
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    kept = {key: value for key, value in old.items() if is_secret(key)}
    return {**kept, **{key: _keeping_secrets(old.get(key), value) for key, value in new.items()}}


def _check_storable(fields: Object) -> None:
    try:
        text = json.dumps(fields, ensure_ascii=False, allow_nan=False).encode()
    except (TypeError, ValueError):
        raise Invalid("The assistant holds NaN, an infinity or a lone surrogate.") from None
    if rb"\u0000" in text.replace(rb"\\", b""):
        raise Invalid("The assistant holds a NUL.")
    if len(text) > _MOST_BYTES:
        raise Invalid(f"The assistant is larger than the limit of {_MOST_BYTES:,} bytes.")


def _shown(assistant: Assistant) -> Object:
    plain = ("assistant_id", "graph_id", "name", "version", "created_at", "updated_at")
    return {
        **{name: getattr(assistant, name) for name in plain},
        **{name: without_secrets(getattr(assistant, name)) for name in ("context", "metadata")},
        "config": without_secrets(_config(assistant)),
        "description": assistant.description or None,
    }


def _config(assistant: Assistant) -> Object:
    return {**assistant.config, **({"configurable": assistant.context} if assistant.context else {})}


def _open(call: Call, assistant: Assistant) -> AbstractContextManager[Pregel]:
    return graphs.open_graph_sync(
        assistant.graph_id,
        call.owner_id,
        purpose="assistants.read",
        config=_config(assistant),
        user=call.end_user,
    )


def _schemas(graph_id: str, graph: Pregel) -> Object:
    builder: Any = getattr(graph, "builder", None)
    makers = {
        "input_schema": graph.get_input_jsonschema,
        "output_schema": graph.get_output_jsonschema,
        "state_schema": lambda: TypeAdapter(builder.state_schema).json_schema(),
        "context_schema": graph.get_context_jsonschema,
    }
    found: Object = {"graph_id": graph_id, **dict.fromkeys(makers)}
    for name, make in makers.items():
        with suppress(Exception):  # not every Python type has a JSON schema, and the SDK then expects null
            try:
                found[name] = make()
            except PydanticUserError:  # before Python 3.12, Pydantic takes only this other `TypedDict`
                declared, make_type = getattr(builder, name), cast(Any, TypedDict)
                same = make_type(declared.__name__, get_type_hints(declared), total=declared.__total__)
                found[name] = TypeAdapter(same).json_schema()
    return {**found, "config_schema": found["context_schema"]}
