"""What a saver and a store say to each other. Everything in here is already serialised."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from threadfold.values import Item, State


class Address(NamedTuple):
    thread_id: str
    checkpoint_ns: str
    thread_ts: str | None  # `None` is the newest


class Write(NamedTuple):
    """A pending write. The fields are in the order in which LangGraph applies writes."""

    task_path: str
    task_id: str
    idx: int
    channel: str
    item: Item


@dataclass
class Record:
    """One checkpoint."""

    thread_id: str
    checkpoint_ns: str
    thread_ts: str
    parent_ts: str | None
    fields: dict[str, Item]  # LangGraph's checkpoint, without its id and values
    metadata: dict[str, Item]
    values: State
    writes: list[Write] = field(default_factory=list)


@dataclass
class Search:
    """Which checkpoints to list, newest first. `None` matches all."""

    thread_id: str | None
    checkpoint_ns: str | None
    thread_ts: str | None
    before: str | None
    metadata: dict[str, Item]
    limit: int
    cursor: tuple[str, int] | None = None


@dataclass
class Found:
    records: list[Record]
    cursor: tuple[str, int] | None  # where to go on, if there may be more


@dataclass
class History:
    """What rebuilds the `DeltaChannel`s at a checkpoint: their last snapshots and the writes since."""

    seeds: State
    writes: list[Write]


class Store(Protocol):
    def get(self, address: Address) -> Record | None: ...
    def search(self, search: Search) -> Found: ...
    def history(self, address: Address, channels: Sequence[str]) -> History: ...
    def put(self, record: Record) -> None: ...
    def put_writes(self, address: Address, writes: Sequence[Write]) -> None: ...
    def delete_thread(self, thread_id: str) -> None: ...
    def copy_thread(self, source: str, target: str) -> None: ...
    def delete_for_runs(self, run_ids: Sequence[str]) -> None: ...
    def prune(self, thread_ids: Sequence[str]) -> None: ...
