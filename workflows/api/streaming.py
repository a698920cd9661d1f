"""Answers too large to hold in memory."""

import json
from collections.abc import AsyncIterator, Iterable
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from django.core.handlers.asgi import ASGIRequest
from django.http import StreamingHttpResponse

from workflows.api.base import AsciiJSONRenderer

_CHUNK = 2**16


class JSONLinesRenderer(AsciiJSONRenderer):
    """Lets `?format=jsonl` through DRF. The view writes the lines."""

    media_type = "application/x-ndjson"
    format = "jsonl"


def json_lines(request: Any, lines: Iterable[Any]) -> StreamingHttpResponse:
    """Written to a file first, so that a fault midway is an error and not an answer cut short."""
    spool = SpooledTemporaryFile(max_size=16 * _CHUNK)  # noqa: SIM115 (closed with the response)
    for line in lines:
        spool.write(json.dumps(line).encode() + b"\n")
    size = spool.tell()
    spool.seek(0)
    # Django buffers an iterator whole unless it is of the server's own kind.
    asgi = isinstance(getattr(request, "_request", request), ASGIRequest)
    chunks: Any = _async_chunks(spool) if asgi else spool
    return StreamingHttpResponse(chunks, JSONLinesRenderer.media_type, headers={"Content-Length": size})


async def _async_chunks(spool: IO[bytes]) -> AsyncIterator[bytes]:
    with spool:
        while chunk := spool.read(_CHUNK):
            yield chunk
