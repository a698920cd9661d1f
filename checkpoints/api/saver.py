"""The calls of `RemoteSaver`: one for each of the store's, in msgpack. See docs/format.md."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import pydantic
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from pydantic import Field, NonNegativeInt, StrictBytes
from rest_framework.request import Request

from checkpoints.encoding.counting import check_msgpack_items
from checkpoints.store.chunks import uploads
from checkpoints.store.local import LocalStore
from threadfold import edits
from threadfold.chunks import DIGEST_BYTES, LARGE
from threadfold.errors import Invalid, NotFound
from threadfold.http import MEDIA_TYPE, to_wire
from threadfold.records import Address, Record, Search, Write
from threadfold.values import unpack
from workflows.api.base import Routes, read_body


def _only(code: int) -> Any:
    return Field(ge=code, le=code)


# The shapes of `threadfold.edits`, so that a malformed edit is refused before it is stored.
_Whole = Annotated[int, _only(edits.WHOLE)]
_Append = Annotated[int, _only(edits.APPEND)]
_Splice = Annotated[int, _only(edits.SPLICE)]
_Merge = Annotated[int, _only(edits.MERGE)]
_Items = list[StrictBytes]
_Entry = StrictBytes | _Items
_Parts = list[StrictBytes | tuple[NonNegativeInt, NonNegativeInt]]
_ListEdit = tuple[_Append, NonNegativeInt, _Items] | tuple[_Splice, _Parts]
_Edit = (
    tuple[_Whole, _Entry | dict[StrictBytes, _Entry]]
    | _ListEdit
    | tuple[_Merge, dict[StrictBytes, tuple[_Whole, _Entry] | _ListEdit], _Items, _Parts | None]
)
_Ids = Annotated[Sequence[str], Field(max_length=10_000)]
_Digest = Annotated[StrictBytes, Field(min_length=DIGEST_BYTES, max_length=DIGEST_BYTES)]
_Piece = Annotated[StrictBytes, Field(min_length=1, max_length=4 * LARGE)]

# The arguments of each method of `LocalStore` that a client may call.
_STORE_CALLS: dict[str, dict[str, Any]] = {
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
_CHUNK_CALLS: dict[str, dict[str, Any]] = {
    "lacking_chunks": {"thread_id": str, "digests": list[_Digest]},
    "put_chunks": {"thread_id": str, "pieces": list[_Piece], "call_bytes": int},
    "from_chunks": {
        "thread_id": str,
        "operation": Literal["put_edits", "put_writes"],
        "parts": list[StrictBytes | tuple[_Digest]],
    },
}
_ARGUMENTS = {
    name: pydantic.create_model(name, **arguments)
    for name, arguments in (_STORE_CALLS | _CHUNK_CALLS).items()
}


def answer(owner_id: Any, operation: str, body: bytes) -> bytes:
    arguments = _arguments(operation, body)
    match operation:
        case "from_chunks":
            with uploads.cleaning_up(owner_id, arguments["thread_id"]):
                whole = uploads.joined(owner_id, arguments["thread_id"], arguments["parts"])
                return answer(owner_id, arguments["operation"], whole)
        case "lacking_chunks":
            return to_wire(uploads.lacking(owner_id, **arguments))
        case "put_chunks":
            with uploads.cleaning_up(owner_id, arguments["thread_id"]):
                uploads.put_ahead(owner_id, **arguments)
            return to_wire(None)
    return to_wire(getattr(LocalStore(owner_id), operation)(**arguments))


def _arguments(operation: str, body: bytes) -> dict[str, Any]:
    if operation not in _ARGUMENTS:
        raise NotFound("No such operation. The client may be newer than this server.")
    check_msgpack_items("body", body)
    try:
        return dict(_ARGUMENTS[operation].model_validate(unpack(body)))
    except pydantic.ValidationError as error:
        problem = error.errors(include_input=False)[0]
        raise Invalid(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
    except ValueError as error:
        raise Invalid(f"The body is not valid msgpack: {error}") from None


class SaverViews(Routes):
    """Threadfold's own server answers most calls in `checkpoints.api.shortcut`, before they come here."""

    @extend_schema(exclude=True)
    def call(self, request: Request, operation: str) -> HttpResponse:
        return HttpResponse(answer(request.user.pk, operation, read_body(request.stream)), MEDIA_TYPE)
