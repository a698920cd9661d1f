"""The route that serves the images and files in messages, and the use of its addresses in a turn."""

import re
from functools import cache
from io import BytesIO
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.http import FileResponse
from django.urls import reverse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.exceptions import NotAuthenticated
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.request import Request

from chat.messages.attachments import download_name, safe_type
from chat.messages.loose import first_text, object_of
from chat.messages.parts import Part, stored_bytes
from chat.tree.conversation import Conversation
from threadfold.errors import Invalid, NotFound
from workflows import access, limits
from workflows.api.base import WorkflowRoutes

_ADDRESS = re.compile(r"(?:/[\w.-]+)+/workflows/([0-9]{1,18})/attachments/(\w+)/(\w+)/")
_HEADERS = {
    # Whatever a file holds, a browser must not run it with the reader's login.
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
    # A share can end and a branch can be deleted, so no copy is kept.
    "Cache-Control": "private, no-store",
}


class _AnyAccept(DefaultContentNegotiation):
    """Ignore `Accept`, since the file decides the media type. A refusal is always JSON."""

    def select_renderer(self, request: Any, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type


class AttachmentViews(WorkflowRoutes):
    content_negotiation_class: Any = _AnyAccept

    def handle_exception(self, exc: Exception) -> Any:
        """Someone who follows a link on a page, after their login has ended, is asked to log in."""
        if isinstance(exc, NotAuthenticated) and "text/html" in self.request.headers.get("Accept", ""):
            return redirect_to_login(reverse("conversation", args=[self.kwargs["id"]]))
        return super().handle_exception(exc)

    @extend_schema(responses={(200, "*/*"): OpenApiTypes.BINARY})
    def attachment(self, request: Request, id: int, key: str, name: str) -> FileResponse:
        """An image or a file that a message holds. The address is the `url` of its part."""
        part = Conversation(self.workflow).attachment(key, name)
        try:
            contents = stored_bytes(part)
        except ValueError:
            raise NotFound("The message's copy of this attachment is not valid base64.") from None
        media_type = safe_type(part)
        return FileResponse(
            BytesIO(contents),
            content_type=media_type or "application/octet-stream",
            as_attachment=media_type is None,
            filename=download_name(part),
            headers=_HEADERS,
        )


def with_attachments(user_id: Any, blocks: list[Any]) -> list[Any]:
    """Replace each `url` of a stored attachment with its file, so that a client can send a part back."""

    @cache
    def stored(workflow_id: str, key: str, name: str) -> Part:
        return Conversation(access.to_read(user_id, int(workflow_id))).attachment(key, name)

    size, whole = 0, []
    for number, block in enumerate(blocks):
        if address := _ADDRESS.fullmatch(first_text(object_of(block), "url") or ""):
            try:
                part = stored(*address.groups())
            except NotFound:
                raise Invalid(f"The url of block {number} names no attachment.", field="content") from None
            size += len(part.get("base64") or part.get("text", ""))
            limits.check_body_size(size)
            block = {**part, **{key: value for key, value in block.items() if key != "url"}}
        whole.append(block)
    return whole
