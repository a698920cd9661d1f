"""The LangGraph checkpointer for code that runs anywhere."""

from typing import Self

from langgraph.checkpoint.serde.base import SerializerProtocol

from threadfold.http import Connection
from threadfold.remote import RemoteStore
from threadfold.saver import Saver


class RemoteSaver(Saver):
    """Stores a graph's checkpoints on the Threadfold server at `url`, as the owner of `token`.

    A request waits `timeout` seconds for an answer. After a dropped connection, a time-out, or a 408,
    429, 502, 503 or 504, it is repeated up to `retries` times, with growing pauses or as `Retry-After` says.
    """

    def __init__(
        self,
        url: str,
        token: str,
        *,
        serde: SerializerProtocol | None = None,
        timeout: float = 30,
        retries: int = 6,
    ) -> None:
        self._connection = Connection(url, token, timeout, retries)
        super().__init__(RemoteStore(self._connection), serde)

    def close(self) -> None:
        """Close the open connections."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
