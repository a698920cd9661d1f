"""Logs that name the request and the workflow, and hold no user's text."""

import logging
import secrets
import time
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from django.http import HttpRequest, HttpResponse

from workflows import metrics

logger = logging.getLogger("threadfold")
_context: ContextVar[dict[str, object] | None] = ContextVar("log_context", default=None)


def start_context(**names: object) -> None:
    _context.set(names)


def note_workflow(workflow_id: int) -> None:
    if (names := _context.get()) is not None:
        names["workflow"] = workflow_id


class Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        names = "".join(f" {name}={value}" for name, value in (_context.get() or {}).items())
        return f"{self.formatTime(record)} {record.levelname}{names} {record.message}"

    def formatException(self, exc_info: Any) -> str:
        """The stack and the type. An exception's own text often quotes the data that caused it."""
        kind, _, stack = exc_info
        return "".join(traceback.format_tb(stack)) + getattr(kind, "__qualname__", "")


def start_request() -> Callable[[str, str, str, int], str]:
    """Begin a request. The function that it returns logs and counts the response, and returns an id."""
    request_id, started = secrets.token_hex(6), time.monotonic()
    start_context(request=request_id)

    def finish(method: str, path: str, route: str, status: int) -> str:
        """`path` is without its query, which can hold a search. `route` is the pattern that it matched."""
        seconds = time.monotonic() - started
        logger.info("%s %r %d %.0f ms", method, path, status, seconds * 1000)
        metrics.count_request(method, route, status, seconds)
        return request_id

    return finish


def log_requests(respond: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        finish = start_request()
        response = respond(request)
        route = request.resolver_match.route if request.resolver_match else ""
        response["X-Request-ID"] = finish(request.method or "", request.path, route, response.status_code)
        return response

    return middleware
