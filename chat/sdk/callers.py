"""Who is calling, and what the project's `auth` lets them do.

Every route reads only the caller's own rows, so the project's handlers can narrow access but never widen it.
"""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest
from langgraph_sdk import Auth
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import Request

from chat.engine import auth
from chat.engine.graphs import run_on_loop
from chat.engine.payloads import as_json
from threadfold.errors import BadToken, ThreadfoldError
from workflows import tokens, users
from workflows.db import connections
from workflows.limits import parse_json

Filter = Mapping[str, Any]


class Denied(ThreadfoldError):
    """The project's `auth` refused the request."""

    code = "denied"

    def __init__(self, detail: str, status: int = 403, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status, self.headers = status, dict(headers or {})


@dataclass(frozen=True)
class Caller:
    owner_id: Any
    end_user: auth.User | None  # `None` for the holder of a Threadfold token

    def user_as_json(self) -> dict[str, Any] | None:
        """The end user, in the form in which a run keeps them."""
        return self.end_user and as_json(self.end_user)

    def authorize(self, resource: Any, action: Any, value: dict[str, Any]) -> Filter:
        """Run the most specific `@auth.on` handler, which may change `value`. Gives its filter."""
        project_auth: Any = self.end_user and auth.project_auth()
        if not self.end_user or not project_auth:
            return {}
        handlers = {**project_auth._handlers, ("*", "*"): project_auth._global_handlers}  # noqa: SLF001
        for key in ((resource, action), (resource, "*"), ("*", action), ("*", "*")):
            if handlers.get(key):
                user: Any = self.end_user
                context = Auth.types.AuthContext(user.permissions, user, resource, action)
                result = _call(handlers[key][-1], {"ctx": context, "value": value}, failed_assertion=403)
                if result is False:
                    raise Denied(f"The project's auth does not allow {resource}.{action}.")
                return {} if result is None or result is True else dict(result)
        return {}


def passes(metadata: Mapping[str, Any], wanted: Filter) -> bool:
    """Whether metadata passes a handler's filter. An operator that we do not know lets nothing through."""
    for key, condition in wanted.items():
        if key in ("$or", "$and"):
            passed = (any if key == "$or" else all)(passes(metadata, each) for each in condition)
        elif isinstance(condition, Mapping) and list(condition) == ["$contains"]:
            needed, held = condition["$contains"], metadata.get(key)
            needed = needed if isinstance(needed, list) else [needed]
            passed = isinstance(held, list) and all(each in held for each in needed)
        else:
            is_explicit = isinstance(condition, Mapping) and list(condition) == ["$eq"]
            passed = key in metadata and metadata[key] == (condition["$eq"] if is_explicit else condition)
        if not passed:
            return False
    return True


def authenticate(request: HttpRequest, path: str, path_params: dict[str, Any]) -> Caller:
    """The holder of a Threadfold token, or else whoever the project's `@auth.authenticate` says."""
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    for token in (bearer.strip() if scheme.lower() == "bearer" else "", request.headers.get("X-Api-Key")):
        # The SDKs send LANGSMITH_API_KEY unasked, so a key that is not ours is no reason to refuse yet.
        with suppress(BadToken):
            if token:
                return Caller(tokens.user_id_for(token), None)
    project_auth: Any = auth.project_auth()
    if project_auth is None:
        raise BadToken("Send a valid Threadfold token, as x-api-key or as a bearer token.")
    handler = project_auth._authenticate_handler  # noqa: SLF001 (the SDK has no public way)
    offered = _request_parts(request, path, path_params)
    arguments = {name: offered[name]() for name in inspect.signature(handler).parameters if name in offered}
    user = _as_user(_call(handler, arguments, failed_assertion=401))
    account = auth.account_for(user.identity)
    if users.has_field("is_active") and not account.is_active:
        raise Denied("This account has been deactivated.")
    return Caller(account.pk, user)


def _request_parts(request: HttpRequest, path: str, path_params: dict[str, Any]) -> dict[str, Callable]:
    """What an `@auth.authenticate` handler may ask for, by the names of its parameters."""
    headers = [(name.lower().encode(), value.encode("latin-1")) for name, value in request.headers.items()]
    scope = {**getattr(request, "scope", {}), "type": "http", "method": request.method, "headers": headers}
    scope.update(path=path, path_params=path_params, query_string=request.GET.urlencode().encode())

    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": request.body}

    return {
        "request": lambda: Request(scope, receive),
        "scope": lambda: scope,
        "body": lambda: parse_json("body", request.body or b"{}"),
        "path": lambda: path,
        "method": lambda: request.method,
        "path_params": lambda: path_params,
        "query_params": request.GET.dict,
        "headers": lambda: dict(headers),
        "authorization": lambda: request.headers.get("Authorization"),
    }


def _call(handler: Callable[..., Any], arguments: dict[str, Any], *, failed_assertion: int) -> Any:
    connections.release()  # the handler may wait for another service
    try:
        result: Any = handler(**arguments)
        return run_on_loop(result) if inspect.iscoroutine(result) else result
    except (Auth.exceptions.HTTPException, HTTPException) as error:
        raise Denied(str(error.detail), error.status_code, error.headers) from None
    except AssertionError as error:
        raise Denied(str(error) or "The project's auth refused the request.", failed_assertion) from None


def _as_user(given: Any) -> auth.User:
    """A handler may give an identity, a mapping or an object."""
    if isinstance(given, str):
        fields: dict[str, Any] = {"identity": given}
    elif isinstance(given, Mapping | BaseModel):
        fields = dict(given)
    else:
        attributes = {name: getattr(given, name, None) for name in dir(given) if not name.startswith("_")}
        fields = {name: value for name, value in attributes.items() if not callable(value)}
    if fields.get("identity") in (None, "") or not fields.get("is_authenticated", True):
        raise Denied("The project's auth did not authenticate the request.", 401)
    identity = str(fields["identity"])
    defaults = {"display_name": identity, "is_authenticated": True}
    permissions = list(fields.get("permissions") or [])
    return auth.User({**defaults, **fields, "identity": identity, "permissions": permissions})
