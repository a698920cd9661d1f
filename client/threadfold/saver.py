"""The checkpointer that both savers are. They differ only in the store they are given."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from threadfold.cache import cache
from threadfold.errors import Deleted, Invalid
from threadfold.leftovers import Leftovers
from threadfold.records import Address, Record, Search, Store, Write
from threadfold.serializer import Serializer
from threadfold.values import size_of

# `list` fetches few checkpoints at first, since a caller often stops early, and then more and more.
_FIRST_BATCH, _LARGEST_BATCH = 50, 5000


class Saver(BaseCheckpointSaver[Any]):
    def __init__(self, store: Store, serde: SerializerProtocol | None) -> None:
        super().__init__(serde=serde)
        self._store = store
        self._leftovers = Leftovers(store)
        self._scope = object()  # of what it keeps in the cache for its own serialiser

    @property
    def _serializer(self) -> Serializer:
        return Serializer(self.serde, self._scope)  # LangGraph copies a saver and swaps its `serde`

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        address = _address(config)
        self._leftovers.went_on(address)
        record = self._store.get(address)
        return self._load(record) if record else None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        given = (config or {}).get("configurable", {})
        search = Search(
            thread_id=_text(given.get("thread_id")),
            checkpoint_ns=given.get("checkpoint_ns"),
            thread_ts=_text(given.get("checkpoint_id") or None),
            before=_text((before or {}).get("configurable", {}).get("checkpoint_id")),
            metadata=self._serializer.dump_fields(filter or {}),
            limit=0,
        )
        batch = _FIRST_BATCH
        while limit is None or limit > 0:
            search.limit = min(limit or batch, batch)
            found = self._store.search(search)
            yield from map(self._load, found.records)
            if found.cursor is None:
                return
            search.cursor, batch = found.cursor, min(2 * batch, _LARGEST_BATCH)
            limit = limit and limit - len(found.records)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, Any]:
        if not channels:
            return {}
        serializer = self._serializer
        history = self._store.history(_address(config), [*channels])
        result: dict[str, dict[str, Any]] = {channel: {"writes": []} for channel in channels}
        for write in history.writes:
            result[write.channel]["writes"].append(
                (write.task_id, write.channel, serializer.load(write.item))
            )
        for channel, seed in history.seeds.items():
            result[channel]["seed"] = serializer.load_value(seed)
        return result

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        # `new_versions` is not used: it misses a value that was changed in place.
        serializer = self._serializer
        return self._put(serializer, _dump(serializer, config, checkpoint, metadata))

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        self._put_writes(_address(config), _dump_writes(self._serializer, config, writes, task_id, task_path))

    def delete_thread(self, thread_id: str) -> None:
        self._store.delete_thread(str(thread_id))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self._store.copy_thread(str(source_thread_id), str(target_thread_id))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        self._store.delete_for_runs(_ids(run_ids))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if strategy == "keep_latest":
            self._store.prune(_ids(thread_ids))
        elif strategy == "delete":
            for thread_id in _ids(thread_ids):
                self._store.delete_thread(thread_id)
        else:
            raise Invalid(f"Unknown strategy {strategy!r}. Use 'keep_latest' or 'delete'.")

    def get_next_version(self, current: Any, channel: None) -> Any:
        """Integers are enough, since blobs are not keyed by version. Imported threads go on in strings."""
        if isinstance(current, str):
            return f"{int(current.partition('.')[0]) + 1:032}.0"
        return 1 if current is None else current + 1

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        tuples = self.list(config, filter=filter, before=before, limit=limit)
        while found := await asyncio.to_thread(next, tuples, None):
            yield found

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, Any]:
        return await asyncio.to_thread(self.get_delta_channel_history, config=config, channels=channels)

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        # Serialise before yielding to the loop, where the next node may change the values.
        serializer = self._serializer
        return await self._awrite(self._put, serializer, _dump(serializer, config, checkpoint, metadata))

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        dumped = _dump_writes(self._serializer, config, writes, task_id, task_path)
        await self._awrite(self._put_writes, _address(config), dumped)

    async def _awrite(self, write: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.to_thread(write, *arguments)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await asyncio.to_thread(self.delete_for_runs, run_ids)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)

    def _put(self, serializer: Serializer, record: Record) -> RunnableConfig:
        if serializer.encrypts:
            self._encrypt(serializer, record)
        address = Address(record.thread_id, record.checkpoint_ns, record.thread_ts)
        try:
            self._store.put(record)
        except Deleted:
            self._leftovers.note(address, refused=True)
            raise
        self._leftovers.went_on(address)
        if record.checkpoint_ns and (caller := _caller(serializer, record)):
            self._leftovers.note(Address(record.thread_id, "", caller))
        return _config(record, record.thread_ts)

    def _put_writes(self, address: Address, writes: Sequence[Write]) -> None:
        self._store.put_writes(address, writes)
        self._leftovers.note(address)

    def _encrypt(self, serializer: Serializer, record: Record) -> None:
        lineage = (record.thread_id, record.checkpoint_ns)
        known = cache.take(("ciphertexts", self._scope, *lineage, record.parent_ts))
        if known is None:
            # A repeated put must give the ciphertexts that it gave the first time.
            stored = self._store.get(Address(*lineage, record.thread_ts))
            if not stored and record.parent_ts:
                stored = self._store.get(Address(*lineage, record.parent_ts))
            known = serializer.ciphertexts(stored.values) if stored else {}
        record.values, used = serializer.encrypt_state(record.values, known)
        cache.keep(("ciphertexts", self._scope, *lineage, record.thread_ts), used, size_of(used, 64))

    def _load(self, record: Record) -> CheckpointTuple:
        serializer = self._serializer
        values = {channel: serializer.load_value(value) for channel, value in record.values.items()}
        fields, metadata = serializer.load_fields(record.fields), serializer.load_fields(record.metadata)
        if "versions_seen" not in fields:  # posted as bare values, so add what LangGraph needs to go on
            fields = {
                "v": 4,
                "ts": "",
                "channel_versions": dict.fromkeys(values, 1),
                "versions_seen": {},
                **fields,
            }
            metadata.setdefault("step", 0)
        return CheckpointTuple(
            _config(record, record.thread_ts),
            cast(Checkpoint, {**fields, "id": record.thread_ts, "channel_values": values}),
            cast(CheckpointMetadata, metadata),
            _config(record, record.parent_ts) if record.parent_ts else None,
            [(write.task_id, write.channel, serializer.load(write.item)) for write in record.writes],
        )


def _dump(
    serializer: Serializer, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata
) -> Record:
    parent = _address(config)
    fields = {name: value for name, value in checkpoint.items() if name not in ("id", "channel_values")}
    return Record(
        thread_id=parent.thread_id,
        checkpoint_ns=parent.checkpoint_ns,
        thread_ts=str(checkpoint["id"]),
        parent_ts=parent.thread_ts,
        fields=serializer.dump_fields(fields),
        # LangGraph adds the config's keys, and strips NULs, which we can keep.
        metadata=serializer.dump_fields({**get_checkpoint_metadata(config, metadata), **metadata}),
        values=serializer.dump_state(checkpoint["channel_values"], parent),
    )


def _dump_writes(
    serializer: Serializer,
    config: RunnableConfig,
    writes: Sequence[tuple[str, Any]],
    task_id: str,
    task_path: str,
) -> Sequence[Write]:
    address, dumped = _address(config), []
    for idx, (channel, value) in enumerate([*writes]):
        item = serializer.encrypt(serializer.dump_at(address, channel, value))
        dumped.append(Write(task_path, task_id, WRITES_IDX_MAP.get(channel, idx), channel, item))
    return dumped


def _caller(serializer: Serializer, record: Record) -> str | None:
    """The top-level checkpoint whose step runs this subgraph."""
    item = record.metadata.get("parents")
    parents = item and serializer.load_fields({"parents": item})["parents"]
    return _text(parents.get("")) if isinstance(parents, dict) else None


def _address(config: RunnableConfig) -> Address:
    given = config.get("configurable", {})
    if given.get("thread_id") is None:
        raise Invalid("The config needs a thread_id: {'configurable': {'thread_id': …}}.")
    return Address(
        str(given["thread_id"]), given.get("checkpoint_ns") or "", _text(given.get("checkpoint_id") or None)
    )


def _config(record: Record, thread_ts: str) -> RunnableConfig:
    place = {"thread_id": record.thread_id, "checkpoint_ns": record.checkpoint_ns, "checkpoint_id": thread_ts}
    return {"configurable": place}


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def _ids(ids: Sequence[str]) -> Sequence[str]:
    if isinstance(ids, str):
        raise TypeError("Pass a list of ids, not one id.")
    return [str(each) for each in ids]
