"""The routes of `RemoteSaver`: one for each call of the store, in msgpack. See docs/format.md."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import pydantic
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from pydantic import Field, NonNegativeInt, StrictBytes
from rest_framework.request import Request

from checkpoints.errors import Invalid, NotFound
from checkpoints.store.local import LocalStore
from threadfold.records import Address, Record, Search, Write
from threadfold.remote import MEDIA_TYPE, to_wire
from threadfold.values import unpack
from workflows.api.base import Routes, read_body

# The edits of `threadfold.edits`, spelled out so that a malformed one is refused before it is stored.
_Items = list[StrictBytes]
_Entry = StrictBytes | _Items
_ListEdit = (
    tuple[Literal[1], NonNegativeInt, _Items]
    | tuple[Literal[2], list[StrictBytes | tuple[NonNegativeInt, NonNegativeInt]]]
)
_Edit = (
    tuple[Literal[0], _Entry | dict[StrictBytes, _Entry]]
    | _ListEdit
    | tuple[Literal[3], dict[StrictBytes, tuple[Literal[0], _Entry] | _ListEdit], _Items, _Items | None]
)
_Ids = Annotated[Sequence[str], Field(max_length=10_000)]

_CALLS: dict[str, dict[str, Any]] = {
    "get": {"address": Address},
    "search": {"search": Search},
    "history": {"address": Address, "channels": _Ids},
    "put_edits": {"record": Record, "edits": dict[str, _Edit | None], "digest": bytes},
    "put_writes": {"address": Address, "writes": list[Write]},
    "delete_thread": {"thread_id": str},
    "copy_thread": {"source": str, "target": str},
    "delete_for_runs": {"run_ids": _Ids},
    "prune": {"thread_ids": _Ids},
}
_ARGUMENTS = {name: pydantic.create_model(name, **arguments) for name, arguments in _CALLS.items()}


class SaverViews(Routes):
    @extend_schema(exclude=True)
    def call(self, request: Request, operation: str) -> HttpResponse:
        if operation not in _ARGUMENTS:
            raise NotFound("No such operation. The client may be newer than this server.")
        body = read_body(request.stream)
        try:
            arguments = _ARGUMENTS[operation].model_validate(unpack(body))
        except pydantic.ValidationError as error:
            problem = error.errors(include_input=False)[0]
            raise Invalid(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
        except ValueError as error:
            raise Invalid(f"The body is not valid msgpack: {error}") from None
        result = getattr(LocalStore(request.user.pk), operation)(**dict(arguments))
        return HttpResponse(to_wire(result), MEDIA_TYPE)
