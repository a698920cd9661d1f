"""Answering `RemoteSaver` in front of Django, whose way to a view takes longer than a whole write.

It takes only a request that Django would let through unchanged. Django gives the others their refusal,
their redirect or their cross-origin headers.
"""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from django.conf import settings
from django.http.request import split_domain_port, validate_host

from checkpoints.api.saver import answer
from threadfold.errors import ThreadfoldError
from threadfold.http import MEDIA_TYPE, ROUTES
from workflows import logs
from workflows.db.connections import with_db_connection
from workflows.refusals import error_body, error_headers
from workflows.tokens import user_id_for

_PATH = re.compile(rf"{ROUTES}([a-z_]+)/")
_TOKEN = re.compile(rb"Bearer ([!-~]+)")
_ROUTE = f"{ROUTES[1:]}<slug:operation>/"
_THREADS = 16  # under the default size of the database's pool


class _Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


class SaverShortcut:
    def __init__(self, application: Any) -> None:
        self.application = application
        self._threads = ThreadPoolExecutor(_THREADS, "threadfold-saver")

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        call = _PATH.fullmatch(scope["path"]) if scope.get("method") == "POST" else None
        token = _token(scope) if call else None
        if not (call and token):
            await self.application(scope, receive, send)
            return
        pieces, more = [], True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                return
            pieces.append(message.get("body", b""))
            more = message.get("more_body", False)
        loop = asyncio.get_running_loop()
        status, headers, body = await loop.run_in_executor(
            self._threads, _logged, token, call, b"".join(pieces)
        )
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": status, "headers": encoded})
        await send({"type": "http.response.body", "body": body})


def _token(scope: dict[str, Any]) -> str | None:
    """The request's token, unless the request is one for Django."""
    headers = dict(scope["headers"])
    domain, _ = split_domain_port(headers.get(b"host", b"").decode("latin-1"))
    if not domain or not validate_host(domain, settings.ALLOWED_HOSTS) or b"origin" in headers:
        return None
    if settings.SECURE_SSL_REDIRECT and scope["scheme"] != "https":
        return None
    token = _TOKEN.fullmatch(headers.get(b"authorization", b""))
    return token[1].decode() if token else None


def _logged(token: str, call: re.Match[str], body: bytes) -> _Answer:
    finish = logs.start_request()
    try:
        result = _Answer(200, {"Content-Type": MEDIA_TYPE}, _answer_for(token, call[1], body))
    except ThreadfoldError as error:
        result = _refusal(error)
    except Exception:
        logs.logger.exception("A saver's call failed.")
        result = _refusal(ThreadfoldError("The server failed. Its log has the cause."))
    result.headers["X-Request-ID"] = finish("POST", call[0], _ROUTE, result.status)
    result.headers["Content-Length"] = str(len(result.body))
    return result


@with_db_connection
def _answer_for(token: str, operation: str, body: bytes) -> bytes:
    return answer(user_id_for(token), operation, body)


def _refusal(error: ThreadfoldError) -> _Answer:
    headers = {"Content-Type": "application/json", **error_headers(error)}
    return _Answer(error.status, headers, json.dumps(error_body(error)).encode())
