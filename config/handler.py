"""Django's ASGI handler, adapted to synchronous views and long-lived streams."""

from typing import Any

from asgiref.sync import SyncToAsync, sync_to_async
from django.core.handlers.asgi import ASGIHandler

from workflows.db.connections import borrowed_connection


class Handler(ASGIHandler):
    def load_middleware(self, is_async: bool = False) -> None:
        """All middleware and views are synchronous, so a request changes threads only once."""
        super().load_middleware(is_async=False)

    def get_response(self, request: Any) -> Any:
        """Give the connection back before the response is sent, since a stream can last for an hour."""
        with borrowed_connection():
            return super().get_response(request)

    async def get_response_async(self, request: Any) -> Any:
        response = await sync_to_async(self.get_response)(request)
        if getattr(response, "is_async", False):  # asgiref would keep the thread until the stream has ended
            request_context = SyncToAsync.thread_sensitive_context.get()
            SyncToAsync.context_to_thread_executor.pop(request_context).shutdown(wait=False)
        return response
