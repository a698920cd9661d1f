"""The routes under `/api/langgraph/`, as LangGraph's SDKs spell them."""

from importlib.metadata import version
from typing import Any

from django.urls import path
from django.views.decorators.http import require_safe

from chat.sdk import assistants, runs, states, store, threads
from chat.sdk.base import Call, NotSupported, Route, json_response
from threadfold.errors import NotFound

_INFO = {
    "server": "threadfold",
    "langgraph_py_version": version("langgraph"),
    "flags": {"assistants": True, "crons": False, "langsmith": False, "strict_resume": True},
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
_RUN = f"{_THREAD}/runs/<uuid:run_id>"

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
    path("threads", Route(POST=threads.create)),
    path("threads/search", Route(POST=threads.search)),
    path("threads/count", Route(POST=threads.count)),
    path("threads/prune", _refused("threads.prune", "Delete each thread, or use `threadfold prune`.")),
    path(_THREAD, Route(GET=threads.get, PATCH=threads.update, DELETE=threads.delete)),
    path(f"{_THREAD}/copy", Route(POST=threads.copy)),
    path(f"{_THREAD}/state", Route(GET=states.get, POST=states.update)),
    path(f"{_THREAD}/state/checkpoint", Route(POST=states.get)),
    path(f"{_THREAD}/state/<str:checkpoint_id>", Route(GET=states.get)),
    path(f"{_THREAD}/history", Route(GET=states.history, POST=states.history)),
    path(f"{_THREAD}/runs", Route(GET=runs.listing, POST=runs.create)),
    path(f"{_THREAD}/runs/stream", Route(POST=runs.stream)),
    path(f"{_THREAD}/runs/wait", Route(POST=runs.wait)),
    path(_RUN, Route(GET=runs.get)),
    path(f"{_RUN}/join", Route(GET=runs.join)),
    path(f"{_RUN}/stream", Route(GET=runs.join_stream)),
    path(f"{_RUN}/cancel", Route(POST=runs.cancel)),
    path("runs", Route(POST=runs.create)),
    path("runs/stream", Route(POST=runs.stream)),
    path("runs/wait", Route(POST=runs.wait)),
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
