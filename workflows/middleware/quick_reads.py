"""Runs the most frequent read through Django in a thread that is kept.

Under ASGI, Django starts a thread for each request and passes to it and back several times. For a page of
messages that takes as long as all of its queries. Every middleware still applies.
"""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from typing import Any

from django.core import signals
from django.core.handlers.asgi import ASGIHandler, ASGIRequest
from django.core.handlers.base import BaseHandler
from django.http.response import HttpResponseBase

_PATH = re.compile(r"/api/v1/workflows/[0-9]+/messages/")
_THREADS = 16


class QuickReads:
    def __init__(self, django: ASGIHandler) -> None:
        self._django = django
        self._threads = ThreadPoolExecutor(_THREADS, "threadfold-read")
        self._handler = BaseHandler()
        self._handler.load_middleware(is_async=False)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if (
            scope.get("method") == "GET"
            and _PATH.fullmatch(scope["path"])
            and scope["query_string"].isascii()
        ):
            response = await asyncio.get_running_loop().run_in_executor(self._threads, self._respond, scope)
            await self._django.send_response(response, send)
        else:
            await self._django(scope, receive, send)

    def _respond(self, scope: dict[str, Any]) -> HttpResponseBase:
        signals.request_started.send(sender=type(self), scope=scope)
        response = self._handler.get_response(ASGIRequest(scope, BytesIO()))
        response.close()  # which gives this thread's connection back
        return response
