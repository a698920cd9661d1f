"""The request body limit, in front of Django, which would spool a whole body before refusing it."""

import json
from typing import Any

from workflows.errors import TooLarge
from workflows.limits import check_body_size


class BodyLimit:
    def __init__(self, application: Any) -> None:
        self.application = application

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        received = 0

        async def counted() -> dict[str, Any]:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            check_body_size(received)
            return message

        try:
            check_body_size(int(dict(scope.get("headers", ())).get(b"content-length", 0)))
            await self.application(scope, counted, send)
        except TooLarge as error:
            headers = [(b"content-type", b"application/json")]
            body = json.dumps({"detail": str(error), "code": error.code}).encode()
            await send({"type": "http.response.start", "status": error.status, "headers": headers})
            await send({"type": "http.response.body", "body": body})
