"""Django's ASGI handler, adapted to synchronous views and long-lived streams."""

from typing import Any

from asgiref.sync import SyncToAsync, sync_to_async
from django.core.handlers.asgi import ASGIHandler
from django.db import close_old_connections


class Handler(ASGIHandler):
    def load_middleware(self, is_async: bool = False) -> None:
        """All middleware and views are synchronous, so a request changes threads only once."""
        super().load_middleware(is_async=False)

    async def get_response_async(self, request: Any) -> Any:
        response = await sync_to_async(self.get_response)(request)
        if getattr(response, "is_async", False):
            await _end_request_thread()
        return response


async def _end_request_thread() -> None:
    """Django would keep the request's thread and its connection until the stream has ended."""
    await sync_to_async(close_old_connections)()
    request_context = SyncToAsync.thread_sensitive_context.get()
    SyncToAsync.context_to_thread_executor.pop(request_context).shutdown(wait=False)
