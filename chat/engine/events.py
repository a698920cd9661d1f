"""A run's events, as LangGraph's clients receive them, on their way from the graph to its followers.

A follower in the run's own process is handed each event directly. Events are stored, in batches, only if
the stream is resumable or nobody here follows it. A follower in another process reads those batches.
"""

import asyncio
import logging
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import aclosing, contextmanager, suppress
from datetime import timedelta
from itertools import chain
from typing import Any, NamedTuple

import zstandard
from django.db.models import Count, Max, QuerySet
from django.dispatch import receiver
from django.utils import timezone
from langgraph.pregel import Pregel

from chat.engine.payloads import Payloads
from chat.models import ACTIVE_STATUSES, Run
from chat.models.sdk import EventBatch
from checkpoints.store.signals import history_rewritten
from workflows.db import rows
from workflows.db.connections import with_db_connection, write_transaction
from workflows.models import Workflow

logger = logging.getLogger("threadfold")
KEPT_FOR = timedelta(minutes=10)
_POLL_SECONDS = 0.05
_EXPIRED = b'{"reason":"expired"}'
_MOST_QUEUED_BYTES = 256 * 2**20
# Each `values` event repeats most of the one before it. A long window stores the repeated part only once.
_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(1, window_log=24, enable_ldm=True)

Position = tuple[int, int]  # the run's attempt, and the event's number in it
START: Position = (0, 0)


class Event(NamedTuple):
    position: Position
    name: str
    data: bytes  # JSON, on one line


_lock = threading.Lock()
_publishers: dict[uuid.UUID, "Publisher"] = {}
_followers: dict[uuid.UUID, set["_Follower"]] = {}
_watcher: threading.Thread | None = None


class Publisher:
    """The events of one attempt at a run. The graph's loop emits them, and another thread flushes them."""

    def __init__(self, run: Run, modes: Sequence[str], *, subgraphs: bool, resumable: bool) -> None:
        self._run_id, self._attempt, self._resumable = run.pk, run.restarts + 1, resumable
        self._payloads = Payloads(modes, subgraphs)
        self._count = 0
        self._compressor: Any = None
        self._compressed = b""  # not stored yet, because the database was away
        self._compressed_up_to = START
        self.unflushed: list[Event] = []
        with _lock:
            _publishers[self._run_id] = self

    async def astream(
        self, graph: Pregel, graph_input: Any, config: Any, *, stream_mode: Sequence[str], **options: Any
    ) -> AsyncIterator[tuple[tuple[str, ...], str, Any]]:
        """Run `graph.astream`, publish the client's modes, and yield the items of the caller's modes."""
        # Only without `subgraphs` does LangGraph send a subgraph's reply as its parent node's message.
        subgraphs = self._payloads.subgraphs or "messages" not in self._payloads.graph_modes
        options.update(stream_mode=list({*stream_mode, *self._payloads.graph_modes}), subgraphs=subgraphs)
        wants_callbacks = "events" in self._payloads.modes
        start: Callable[..., Any] = graph.astream_events if wants_callbacks else graph.astream
        async with aclosing(start(graph_input, config, **options)) as items:
            async for item in items:
                if wants_callbacks and (item["event"] != "on_chain_stream" or item["parent_ids"]):
                    self.emit((), "events", item)
                    continue
                chunk = item["data"]["chunk"] if wants_callbacks else item
                namespace = chunk[0] if subgraphs else ()
                mode, data = chunk[-2:]
                self.emit(namespace, mode, data)
                if mode in stream_mode:
                    yield namespace, mode, data

    def emit(self, namespace: tuple[str, ...], mode: str, data: Any) -> None:
        for name, payload in self._payloads.of(namespace, mode, data):
            self._count += 1
            event = Event((self._attempt, self._count), name, payload)
            with _lock:
                self.unflushed.append(event)
                for follower in _followers.get(self._run_id, ()):
                    follower.deliver(event)

    def flush(self) -> None:
        """Store what has to be stored. Call it often, and once more just before the run is marked ended."""
        with _lock:
            if not self._resumable and self._run_id in _followers and not self._compressed:
                self.unflushed = []
            events = [event for event in self.unflushed if event.position > self._compressed_up_to]
        if events:
            if self._compressor is None:
                self._compressor = zstandard.ZstdCompressor(compression_params=_COMPRESSION).compressobj()
            lines = (b"%d\t%s\t%s\n" % (each.position[1], each.name.encode(), each.data) for each in events)
            self._compressed += self._compressor.compress(b"".join(lines))
            self._compressed += self._compressor.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
            self._compressed_up_to = events[-1].position
        if self._compressed:
            self._store()
            self._compressed = b""
            with _lock:
                self.unflushed = [each for each in self.unflushed if each.position > self._compressed_up_to]

    @with_db_connection
    def _store(self) -> None:
        # The lock keeps a stopped run from storing text that a deletion has just removed.
        with write_transaction():
            active = Run.objects.select_for_update(no_key=True).filter(status__in=ACTIVE_STATUSES)
            if active.filter(pk=self._run_id).values_list("pk"):
                EventBatch.objects.create(run_id=self._run_id, attempt=self._attempt, data=self._compressed)

    def close(self) -> None:
        """Call it when the run has ended, or this process has given it up."""
        with _lock:
            if _publishers.get(self._run_id) is self:
                del _publishers[self._run_id]
            for follower in _followers.get(self._run_id, ()):
                follower.deliver(None)


class _Follower:
    """One client's place in a run's events."""

    def __init__(self, run_id: uuid.UUID) -> None:
        self.run_id = run_id
        self.queue: asyncio.Queue[Event | None] = asyncio.Queue()  # `None` says to look in the database
        self.queued_bytes = 0
        self.last_seen: object = None  # by the watcher
        self._loop = asyncio.get_running_loop()
        self._last_batch = 0
        self._streams: dict[int, Any] = defaultdict(lambda: zstandard.ZstdDecompressor().decompressobj())

    def deliver(self, event: Event | None) -> None:
        with suppress(RuntimeError):  # its loop has closed
            self._loop.call_soon_threadsafe(self._enqueue, event)

    def _enqueue(self, event: Event | None) -> None:
        if self.queued_bytes <= _MOST_QUEUED_BYTES:
            self.queued_bytes += len(event.data) if event else 0
            self.queue.put_nowait(event)

    @with_db_connection
    def read(self) -> tuple[bool, list[EventBatch]]:
        """Whether the run has ended, and the new batches. In this order, so that none is missed."""
        ended = not rows.first(Run, id=self.run_id, status=ACTIVE_STATUSES)
        batches = list(EventBatch.objects.filter(run=self.run_id, pk__gt=self._last_batch).order_by("pk"))
        return ended, batches

    def events_in(self, batch: EventBatch) -> Iterator[Event]:
        self._last_batch = batch.pk
        for line in self._streams[batch.attempt].decompress(batch.data).splitlines():
            number, name, data = line.split(b"\t", 2)
            yield Event((batch.attempt, int(number)), name.decode(), data)


async def follow(
    run_id: uuid.UUID, after: Position, *, idle_seconds: float
) -> AsyncGenerator[Event | None, None]:
    """The run's events in order, until it has ended. It yields `None` whenever none came for a while.

    Where events are no longer kept, a client that asked for those after a position gets a `gap` event.
    """
    is_rejoining, ended, found_any = after != START, False, False
    with _following(run_id) as follower:
        while not (ended and follower.queue.empty()) and follower.queued_bytes <= _MOST_QUEUED_BYTES:
            try:
                async with asyncio.timeout(idle_seconds):
                    event = await follower.queue.get()
            except TimeoutError:
                yield None
                continue
            follower.queued_bytes -= len(event.data) if event else 0
            events: Iterable[Event] = [event] if event else []
            if event is None or _skips(event.position, after):  # the events in between may be stored
                ended, batches = await asyncio.to_thread(follower.read)
                events = chain(chain.from_iterable(map(follower.events_in, batches)), events)
            for each in events:
                found_any = True
                if is_rejoining and _skips(each.position, after):
                    yield Event(after, "gap", _EXPIRED)
                if each.position > after:
                    after = each.position
                    yield each
    if is_rejoining and not found_any:
        yield Event(after, "gap", _EXPIRED)


def _skips(position: Position, after: Position) -> bool:
    return position > max((after[0], after[1] + 1), (1, 1))


@contextmanager
def _following(run_id: uuid.UUID) -> Iterator[_Follower]:
    global _watcher
    follower = _Follower(run_id)
    with _lock:
        _followers.setdefault(run_id, set()).add(follower)
        if publisher := _publishers.get(run_id):
            for event in publisher.unflushed:
                follower.deliver(event)
            if not publisher.unflushed:
                follower.deliver(None)
        if _watcher is None:
            _watcher = threading.Thread(target=_watch, name="threadfold-events", daemon=True)
            _watcher.start()
    try:
        yield follower
    finally:
        with _lock:
            _followers[run_id].remove(follower)
            if not _followers[run_id]:
                del _followers[run_id]


def _watch() -> None:
    """Wake the followers of runs that are queued or in another process, with one query for all of them."""
    global _watcher
    while True:
        time.sleep(_POLL_SECONDS)
        with _lock:
            if not _followers:
                _watcher = None
                return
            elsewhere = {
                run_id: set(each) for run_id, each in _followers.items() if run_id not in _publishers
            }
        try:
            progress = _progress(list(elsewhere)) if elsewhere else {}
        except Exception as error:
            logger.warning("The streams of runs cannot read the database, and will try again. %s", error)
            time.sleep(1)
            continue
        for run_id, followers in elsewhere.items():
            for follower in followers:
                if follower.last_seen != (now := progress.get(run_id, "ended")):
                    follower.last_seen = now
                    follower.deliver(None)


@with_db_connection
def _progress(run_ids: list[uuid.UUID]) -> dict[uuid.UUID, int | None]:
    """The newest batch of each of these runs that is still active."""
    active = Run.objects.filter(pk__in=run_ids, status__in=ACTIVE_STATUSES)
    return dict(active.values_list("pk").annotate(Max("event_batches")))


def temporary_threads() -> QuerySet[Workflow]:
    """One that somebody has continued is no longer temporary."""
    temporary = Workflow.objects.filter(temporary__isnull=False)
    return temporary.alias(run_count=Count("runs")).filter(run_count__lte=1)


def delete_expired() -> None:
    """Delete what was kept only so that a client could still join a run: events and temporary threads."""
    cutoff = timezone.now() - KEPT_FOR
    finished = temporary_threads().exclude(runs__status__in=ACTIVE_STATUSES)
    for workflow in finished.filter(updated_at__lt=cutoff)[:100]:
        workflow.delete()
    # A run's batches are deleted together, because each one is needed to decompress the next.
    ended = EventBatch.objects.exclude(run__status__in=ACTIVE_STATUSES).values("run")
    expired = ended.annotate(last=Max("created_at")).filter(last__lt=cutoff)
    if run_ids := [each["run"] for each in expired[:500]]:
        with write_transaction():
            EventBatch.objects.filter(run__in=run_ids).delete()


@receiver(history_rewritten)
def _delete_with_history(workflow: Workflow, **kwargs: Any) -> None:
    """Stored events quote the conversation, so they must not outlive a deleted part of it."""
    EventBatch.objects.filter(run__workflow=workflow).exclude(run__status__in=ACTIVE_STATUSES).delete()
