"""The store, reached over HTTP. Every call is safe to repeat, and a `put` sends only what changed."""

from collections.abc import Sequence
from typing import Any

import httpx
import ormsgpack
import tenacity

from threadfold import errors
from threadfold.cache import cache
from threadfold.edits import diff
from threadfold.records import Address, Found, History, Record, Search, Write
from threadfold.values import State, digest_of, size_of, unpack

MEDIA_TYPE = "application/msgpack"
_ERRORS = {kind.code: kind for kind in vars(errors).values() if isinstance(kind, type)}


class RemoteStore:
    def __init__(self, url: str, token: str, timeout: float, retries: int) -> None:
        if not url.startswith(("http://", "https://")):
            raise errors.Invalid(f"The server's address must begin with http:// or https://, not {url!r}.")
        token = (token or "").strip()
        if not token or not (token.isascii() and token.isprintable()):
            raise errors.BadToken(
                "The token is empty or is not one. `threadfold token USER` prints a new token."
            )
        self.scope = object()
        self._url = url.rstrip("/").removesuffix("/api/v1")
        self._http = httpx.Client(
            base_url=f"{self._url}/api/v1/saver/",
            headers={"Authorization": f"Bearer {token}", "Content-Type": MEDIA_TYPE},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 5)),
        )
        self._retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(errors.Unavailable),
            stop=tenacity.stop_after_attempt(retries + 1),
            wait=tenacity.wait_exponential_jitter(initial=0.2, max=5, jitter=0.2),
            reraise=True,
        )

    def close(self) -> None:
        self._http.close()

    def get(self, address: Address) -> Record | None:
        found = self._call("get", address=address)
        if found is None:
            return None
        record = _record(found)
        self._remember(record)
        return record

    def search(self, search: Search) -> Found:
        found = self._call("search", search=search)
        return Found([_record(each) for each in found["records"]], found["cursor"])

    def history(self, address: Address, channels: Sequence[str]) -> History:
        found = self._call("history", address=address, channels=channels)
        return History(found["seeds"], [Write(*write) for write in found["writes"]])

    def put(self, record: Record) -> None:
        parent = self._parent_values(record)
        try:
            self._put(record, parent)
        except errors.UnknownParent:  # it was deleted or replaced since we saw it
            self._put(record, {})
        self._remember(record)

    def _put(self, record: Record, parent: State) -> None:
        self._call(
            "put_edits",
            record={**vars(record), "values": {}},
            edits={channel: diff(parent.get(channel), value) for channel, value in record.values.items()},
            digest=digest_of(record.values),
        )

    def _parent_values(self, record: Record) -> State:
        if record.parent_ts is None:
            return {}
        address = Address(record.thread_id, record.checkpoint_ns, record.parent_ts)
        if (values := cache.take((self.scope, address))) is not None:
            return values
        found = self._call("get", address=address)
        return found["values"] if found else {}

    def _remember(self, record: Record) -> None:
        address = Address(record.thread_id, record.checkpoint_ns, record.thread_ts)
        cache.keep((self.scope, address), record.values, size_of(record.values, 48))

    def put_writes(self, address: Address, writes: Sequence[Write]) -> None:
        self._call("put_writes", address=address, writes=writes)

    def delete_thread(self, thread_id: str) -> None:
        self._call("delete_thread", thread_id=thread_id)

    def copy_thread(self, source: str, target: str) -> None:
        self._call("copy_thread", source=source, target=target)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        self._call("delete_for_runs", run_ids=run_ids)

    def prune(self, thread_ids: Sequence[str]) -> None:
        self._call("prune", thread_ids=thread_ids)

    def _call(self, operation: str, **arguments: Any) -> Any:
        try:
            body = to_wire(arguments)
        except ormsgpack.MsgpackEncodeError as error:
            raise errors.Invalid(f"An id or a name is not valid text: {error}") from None
        return self._retrying.copy()(self._send, operation, body)

    def _send(self, operation: str, body: bytes) -> Any:
        try:
            response = self._http.post(f"{operation}/", content=body)
        except httpx.TransportError as error:
            raise errors.Unavailable(f"Cannot reach Threadfold at {self._url}: {error!r}") from error
        kind = response.headers.get("Content-Type", "")
        if response.status_code == 200 and kind == MEDIA_TYPE:
            return unpack(response.content)
        if response.status_code == 401:
            raise errors.BadToken(
                f"Threadfold at {self._url} did not accept the token: it is wrong, expired or revoked. "
                "`threadfold token USER` prints a new one."
            )
        refusal = response.json() if kind == "application/json" else None
        if isinstance(refusal, dict) and refusal.get("code") in _ERRORS:
            raise _ERRORS[refusal["code"]](refusal["detail"])
        if response.status_code in (502, 503, 504):
            raise errors.Unavailable(
                f"Threadfold at {self._url} is unavailable (HTTP {response.status_code})."
            )
        raise errors.ThreadfoldError(
            f"{self._url} answered HTTP {response.status_code}. Is that the address of a Threadfold server?"
        )


def to_wire(data: Any) -> bytes:
    return ormsgpack.packb(data, default=list, option=ormsgpack.OPT_NON_STR_KEYS)  # named tuples as lists


def _record(data: dict[str, Any]) -> Record:
    return Record(**{**data, "writes": [Write(*write) for write in data["writes"]]})
