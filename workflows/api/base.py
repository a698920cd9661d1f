"""How every route authenticates, parses and refuses.

They are set on the views, not in `REST_FRAMEWORK`, so that the routes behave the same in any project.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from django.http import Http404, HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import exceptions, serializers, viewsets
from rest_framework.authentication import SessionAuthentication
from rest_framework.parsers import BaseParser
from rest_framework.permissions import SAFE_METHODS, IsAuthenticated
from rest_framework.renderers import JSONRenderer
from rest_framework.response import Response
from rest_framework.views import exception_handler

from threadfold.errors import NotFound, ThreadfoldError
from workflows import access, refusals
from workflows.api.authentication import BearerAuthentication
from workflows.conf import options
from workflows.consistency import consistent_read
from workflows.db import connections
from workflows.db.connections import explained
from workflows.limits import check_body_size, parse_json
from workflows.models import Workflow


def read_body(stream: Any) -> bytes:
    body: bytes = stream.read(options.MAX_BODY_BYTES + 1) if stream else b""
    check_body_size(len(body))
    return body


class JSONParser(BaseParser):
    media_type = "application/json"

    def parse(self, stream: Any, media_type: Any = None, parser_context: Any = None) -> Any:
        return parse_json("body", read_body(stream))


class AsciiJSONRenderer(JSONRenderer):
    ensure_ascii = True  # a lone surrogate has an escape, but no UTF-8


class Text(serializers.CharField):
    """Text exactly as it was sent."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(trim_whitespace=False, **kwargs)


@extend_schema_field(OpenApiTypes.ANY)
class AnyJSON(serializers.Field):
    """Any JSON value, NaN included, passed through untouched."""

    def __init__(self, *, allow_null: bool = True, **kwargs: Any) -> None:
        super().__init__(allow_null=allow_null, **kwargs)

    def to_internal_value(self, data: Any) -> Any:
        return data

    def to_representation(self, value: Any) -> Any:
        return value


@extend_schema_field(OpenApiTypes.OBJECT)
class JSONObject(AnyJSON):
    def __init__(self, *, allow_null: bool = False, **kwargs: Any) -> None:
        super().__init__(allow_null=allow_null, **kwargs)

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, dict):
            raise serializers.ValidationError("This must be an object.")
        return data


class Routes(viewsets.GenericViewSet):
    authentication_classes = [BearerAuthentication, SessionAuthentication]
    permission_classes = [IsAuthenticated]
    parser_classes = [JSONParser]
    renderer_classes = [AsciiJSONRenderer]
    filter_backends: Any = []
    pagination_class: Any = None
    metadata_class: Any = None  # the schema describes the routes, and OPTIONS does not

    def get_exception_handler(self) -> Any:
        return _refuse

    def handle_exception(self, exc: Exception) -> Response:
        # A route that streams another format still refuses in JSON.
        self.request.accepted_renderer = AsciiJSONRenderer()
        self.request.accepted_media_type = AsciiJSONRenderer.media_type
        return super().handle_exception(exc)

    def parameters(self, serializer: type[serializers.Serializer]) -> dict[str, Any]:
        return validated(serializer, self.request.query_params.dict())


class WorkflowRoutes(Routes):
    """Routes under `workflows/{id}/`. Whoever it is shared with may GET, and only its owner may do more."""

    open_to_readers: tuple[str, ...] = ()  # other actions that leave the workflow as it is
    workflow: Workflow
    get: Callable[..., Any]  # DRF sets it to the route's action

    def initial(self, request: Any, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        only_reads = request.method in SAFE_METHODS or self.action in self.open_to_readers
        find = access.to_read if only_reads else access.to_change
        self.workflow = find(request.user.pk, self.kwargs["id"])
        if request.method in ("GET", "HEAD") and hasattr(self, "get"):
            self.get = self.head = partial(self._read, self.get)

    def _read(self, view: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        response = consistent_read(self.workflow, partial(view, *args, **kwargs))
        if response.streaming:  # it may stay open for an hour, and must not keep a connection of the pool
            connections.release()
        return response


def validated(serializer: type[serializers.Serializer], data: Any) -> dict[str, Any]:
    checked = serializer(data=data)
    checked.is_valid(raise_exception=True)
    return dict(checked.validated_data)


@csrf_exempt
def no_such_route(request: HttpRequest) -> JsonResponse:
    return JsonResponse(refusals.error_body(NotFound("No such route. Routes end with a slash.")), status=404)


def _refuse(error: Exception, context: dict[str, Any]) -> Response | None:
    error = explained(error)
    if isinstance(error, Http404):
        error = exceptions.NotFound()
    if isinstance(error, ThreadfoldError):
        return Response(refusals.error_body(error), error.status, headers=refusals.error_headers(error))
    response = exception_handler(error, context)
    if response and isinstance(error, exceptions.ValidationError):
        detail = error.detail if isinstance(error.detail, dict) else {"body": error.detail}
        fields = {str(name): list(sentences(problems)) for name, problems in detail.items()}
        summary = " ".join(f"{name}: {problems[0]}" for name, problems in fields.items())
        response.data = refusals.body(summary, "invalid", fields)
    elif response and isinstance(error, exceptions.APIException):
        response.data = refusals.body(str(error.detail), error.default_code)
    return response


def sentences(problems: Any, path: str = "") -> Iterator[str]:
    """DRF's nested errors as flat sentences, each led by the place it is about."""
    if isinstance(problems, str):
        yield f"{path}: {problems}" if path else str(problems)
        return
    for key, inner in problems.items() if isinstance(problems, dict) else enumerate(problems):
        yield from sentences(inner, path if isinstance(inner, str) else f"{path}[{key}]")
