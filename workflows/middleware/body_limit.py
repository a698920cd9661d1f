"""The request body limit, in front of Django, which would spool a whole body before refusing it."""

import json
from typing import Any

from corsheaders.conf import conf

from threadfold.errors import TooLarge
from workflows.limits import check_body_size
from workflows.refusals import error_body
from workflows.uploads import check_upload_size, has_ticket


class BodyLimit:
    def __init__(self, application: Any) -> None:
        self.application = application

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        received = 0
        upload = has_ticket(scope.get("path", ""), scope.get("query_string", b""))
        check_size = check_upload_size if upload else check_body_size

        async def counted() -> dict[str, Any]:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            check_size(received)
            return message

        try:
            check_size(int(dict(scope.get("headers", ())).get(b"content-length", 0)))
            await self.application(scope, counted, send)
        except TooLarge as error:
            headers = [(b"content-type", b"application/json"), *_cross_origin_headers(scope)]
            body = json.dumps(error_body(error)).encode()
            await send({"type": "http.response.start", "status": error.status, "headers": headers})
            await send({"type": "http.response.body", "body": body})


def _cross_origin_headers(scope: dict[str, Any]) -> list[tuple[bytes, bytes]]:
    """Without them, a page on another origin could not read the refusal."""
    origin = dict(scope["headers"]).get(b"origin", b"")
    allowed = conf.CORS_ALLOW_ALL_ORIGINS or origin.decode("latin-1") in conf.CORS_ALLOWED_ORIGINS
    return [(b"access-control-allow-origin", origin)] if origin and allowed else []
