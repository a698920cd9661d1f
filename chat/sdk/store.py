"""The caller's own long-term store. A handler may change a request, such as by prefixing its namespace."""

from typing import Any, Literal

from langgraph.store.base import InvalidNamespaceError
from pydantic import PositiveInt

from chat.engine.graphs import store_for
from chat.sdk.base import Body, Call, Limit, Object, Offset, json_response
from threadfold.errors import Invalid
from workflows.db import connections


class Address(Body):
    namespace: tuple[str, ...]
    key: str


class Lookup(Body):
    namespace: str = ""
    key: str


class NewItem(Address):
    value: Object
    index: Literal[False] | list[str] | None = None


class Search(Body):
    namespace_prefix: tuple[str, ...] = ()
    filter: Object | None = None
    query: str | None = None
    limit: Limit = 10
    offset: Offset = 0
    refresh_ttl: bool = False  # no item expires, so there is nothing to refresh


class Namespaces(Body):
    prefix: tuple[str, ...] | None = None
    suffix: tuple[str, ...] | None = None
    max_depth: PositiveInt | None = None
    limit: Limit = 100
    offset: Offset = 0


def put(call: Call) -> None:
    asked = _authorized(call, "put", dict(call.body(NewItem)))
    try:
        store_for(call.owner_id).put(asked["namespace"], asked["key"], asked["value"], asked["index"])
    except InvalidNamespaceError as error:
        raise Invalid(str(error)) from None


def get(call: Call) -> Any:
    query = call.query(Lookup)
    namespace = query.namespace.split(".") if query.namespace else ()
    asked = _authorized(call, "get", {"namespace": tuple(namespace), "key": query.key})
    item = store_for(call.owner_id).get(asked["namespace"], asked["key"])
    return json_response(item and item.dict())


def delete(call: Call) -> None:
    asked = _authorized(call, "delete", dict(call.body(Address)))
    store_for(call.owner_id).delete(asked["namespace"], asked["key"])


def search(call: Call) -> Object:
    body = call.body(Search)
    options = {name: getattr(body, name) for name in ("filter", "query", "limit", "offset")}
    asked = _authorized(call, "search", {"namespace": body.namespace_prefix, **options})
    items = store_for(call.owner_id).search(asked["namespace"], **{name: asked[name] for name in options})
    return {"items": [item.dict() for item in items]}


def namespaces(call: Call) -> Object:
    body = call.body(Namespaces)
    options = {name: getattr(body, name) for name in ("suffix", "max_depth", "limit", "offset")}
    asked = _authorized(call, "list_namespaces", {"namespace": body.prefix, **options})
    store, options = store_for(call.owner_id), {name: asked[name] for name in options}
    return {"namespaces": store.list_namespaces(prefix=asked["namespace"], **options)}


def _authorized(call: Call, action: str, value: Object) -> Object:
    # A filter is about metadata, which items lack. The usual one, by owner, already holds for this store.
    call.authorize("store", action, value)
    connections.release()  # the store may wait for an embedding model
    return {**value, "namespace": tuple(value["namespace"] or ())}
