"""The routes under `/api/langgraph/`, as LangGraph's SDKs spell them."""

from importlib.metadata import version
from typing import Any

from django.urls import path
from django.views.decorators.http import require_safe

from chat.sdk import assistants, store
from chat.sdk.base import Call, NotSupported, Route, json_response
from threadfold.errors import NotFound

_INFO = {
    "server": "threadfold",
    "langgraph_py_version": version("langgraph"),
    "flags": {"assistants": True, "crons": False, "langsmith": False},
    "host": {"kind": "self-hosted"},
}


def _refused(what: str, instead: str = "") -> Route:
    def refuse(call: Call, **path_params: Any) -> None:
        raise NotSupported(what, instead)

    return Route(ANY=refuse)


def _no_such_route(call: Call, rest: str) -> None:
    raise NotFound(f"Threadfold does not serve /{rest}.")


_crons = _refused("crons", "Start runs from a scheduler of your own.")
_commands = _refused(
    "the /commands protocol", "Use runs.stream, or useStream from @langchain/langgraph-sdk/react."
)
_versions = _refused("an assistant's earlier versions")
_ASSISTANT, _THREAD = "assistants/<str:assistant_id>", "threads/<str:thread_id>"

urlpatterns = [
    path("ok", require_safe(lambda request: json_response({"ok": True}))),
    path("info", require_safe(lambda request: json_response(_INFO))),
    path("assistants", Route(POST=assistants.create)),
    path("assistants/search", Route(POST=assistants.search)),
    path("assistants/count", Route(POST=assistants.count)),
    path(_ASSISTANT, Route(GET=assistants.get, PATCH=assistants.update, DELETE=assistants.delete)),
    path(f"{_ASSISTANT}/graph", Route(GET=assistants.drawing)),
    path(f"{_ASSISTANT}/schemas", Route(GET=assistants.schemas)),
    path(f"{_ASSISTANT}/subgraphs", Route(GET=assistants.subgraphs)),
    path(f"{_ASSISTANT}/subgraphs/<str:namespace>", Route(GET=assistants.subgraphs)),
    path(f"{_ASSISTANT}/versions", _versions),
    path(f"{_ASSISTANT}/latest", _versions),
    path(f"{_THREAD}/commands", _commands),
    path(f"{_THREAD}/stream/events", _commands),
    path(f"{_THREAD}/runs/crons", _crons),
    path("runs/crons", _crons),
    path("runs/crons/<path:rest>", _crons),
    path("store/items", Route(GET=store.get, PUT=store.put, DELETE=store.delete)),
    path("store/items/search", Route(POST=store.search)),
    path("store/namespaces", Route(POST=store.namespaces)),
    path("<path:rest>", Route(ANY=_no_such_route)),
]
