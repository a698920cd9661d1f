"""How every route authenticates, parses, answers and refuses."""

import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from chat.engine.payloads import to_json
from chat.sdk.callers import Caller, authenticate
from threadfold.errors import Invalid, ThreadfoldError
from workflows import limits, refusals
from workflows.db import connections

Limit = Annotated[int, Field(ge=1, le=1000)]
Offset = Annotated[int, Field(ge=0, le=2**31)]
Object = dict[str, Any]


class NotSupported(Invalid):
    code = "not_supported"

    def __init__(self, what: str, instead: str = "") -> None:
        super().__init__(f"Threadfold does not serve {what}. {instead}".strip())


class Unprocessable(ThreadfoldError):
    code = "invalid"
    status = 422


class MethodNotAllowed(ThreadfoldError):
    code = "method_not_allowed"
    status = 405


class Body(BaseModel):
    """A request's JSON. A null stands for the default, and a field that we would not honour is refused."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return (
            {key: value for key, value in data.items() if value is not None} if type(data) is dict else data
        )


B = TypeVar("B", bound=Body)


@dataclass(frozen=True)
class Call(Caller):
    request: HttpRequest

    def body(self, shape: type[B]) -> B:
        data = limits.parse_json("body", self.request.body or b"{}")
        limits.check_nesting("body", data)
        return _parsed(shape, data)

    def query(self, shape: type[B], *, lists: Iterable[str] = ()) -> B:
        given = {name: values for name, values in self.request.GET.lists() if name in shape.model_fields}
        return _parsed(
            shape, {name: each if name in lists else each[-1] or None for name, each in given.items()}
        )


def _parsed(shape: type[B], data: Any) -> B:
    try:
        parsed = shape.model_validate(data)
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, each['loc'])) or 'body'}: {each['msg']}." for each in error.errors()[:5]
        )
        raise Unprocessable(" ".join(problems)) from None
    for name, value in (parsed.model_extra or {}).items():
        if value:
            raise NotSupported(f"`{name}`", "Send the request without it.")
    return parsed


class Route:
    """A Django view with a function for each method. One gives a response, JSON data, or `None` for a 204."""

    csrf_exempt = True  # a login's cookie is never accepted here

    def __init__(self, **methods: Callable[..., Any]) -> None:
        self.methods = methods

    def __call__(self, request: HttpRequest, **path_params: Any) -> HttpResponseBase:
        try:
            with connections.explaining():
                result = self._answer(request, path_params)
        except ThreadfoldError as error:
            headers = {**refusals.error_headers(error), **getattr(error, "headers", {})}
            return json_response(
                refusals.body(limits.storable(str(error)), error.code), error.status, headers
            )
        if result is None:
            return HttpResponse(status=204)
        return result if isinstance(result, HttpResponseBase) else json_response(result)

    def _answer(self, request: HttpRequest, path_params: Object) -> Any:
        texts = {name: str(value) for name, value in path_params.items()}
        caller = authenticate(request, request.path.partition("/langgraph")[2], texts)
        for name, text in texts.items():
            limits.check_name(name, text, None)
        view = self.methods.get(request.method or "") or self.methods.get("ANY")
        if view is None:
            raise MethodNotAllowed(f"This route takes {', '.join(self.methods)}.")
        return view(Call(caller.owner_id, caller.end_user, request), **path_params)


def json_response(data: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> HttpResponse:
    return HttpResponse(to_json(data), content_type="application/json", status=status, headers=headers)


def page_response(page: list[Any], offset: int, limit: int) -> HttpResponse:
    return json_response(
        page, headers={"X-Pagination-Next": str(offset + limit)} if len(page) == limit else {}
    )


def as_id(text: str) -> Any:
    """A project's handlers expect a `UUID`, but a thread's id may be any text."""
    try:
        return uuid.UUID(text)
    except ValueError:
        return text


def selected(fields: Object, select: Iterable[str]) -> Object:
    return {name: value for name, value in fields.items() if not select or name in select}


def contains(value: Any, part: Any) -> bool:
    """A search's test: an object or a list may hold more than the search names."""
    if isinstance(part, dict) and isinstance(value, dict):
        return all(key in value and contains(value[key], inner) for key, inner in part.items())
    if isinstance(part, list) and isinstance(value, list):
        return all(any(contains(each, inner) for each in value) for inner in part)
    return bool(value == part)
