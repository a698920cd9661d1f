"""Brings tokens and wake-ups to the event streams of this process.

Only tokens travel. A stream reads messages and statuses from the database when it is woken, so a lost
wake-up delays them and loses nothing.
"""

import asyncio
import json
import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psycopg

from chat.live.viewers import Viewer, refusals
from threadfold.errors import ThreadfoldError
from workflows import metrics
from workflows.conf import options
from workflows.db import connections, statements
from workflows.models import Workflow

logger = logging.getLogger("threadfold")
Token = dict[str, Any]
_CHANNEL = "threadfold_tokens"
_POLL_SECONDS = 0.25
_MOST_QUEUED = 10_000
_CHARACTERS_PER_NOTIFY = 500  # its payload is under 8,000 bytes, and JSON spends up to 12 on a character


class Hub:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._streams: dict[int, dict[asyncio.Queue[Token | None], asyncio.AbstractEventLoop]] = {}
        self._viewers: dict[asyncio.Queue[Token | None], Viewer] = {}
        self._watching = False
        self.closed = False
        self._origin = secrets.token_hex(8)

    @contextmanager
    def subscribe(self, viewer: Viewer) -> Iterator[asyncio.Queue[Token | None]]:
        """A queue of tokens, and of `None` whenever the workflow or the viewer's access may have changed."""
        workflow_id = viewer.workflow_id
        queue: asyncio.Queue[Token | None] = asyncio.Queue()
        with self._lock:
            self._streams.setdefault(workflow_id, {})[queue] = asyncio.get_running_loop()
            self._viewers[queue] = viewer
            metrics.set_open_streams(len(self._viewers))
            if not self._watching:
                self._watching = True
                threading.Thread(target=self._watch, name="threadfold-watcher", daemon=True).start()
        try:
            yield queue
        finally:
            with self._lock:
                del self._streams[workflow_id][queue], self._viewers[queue]
                metrics.set_open_streams(len(self._viewers))
                if not self._streams[workflow_id]:
                    del self._streams[workflow_id]

    def close(self) -> None:
        """The process is stopping. Each stream sends what is new and ends, and its client reconnects."""
        self.closed = True
        for workflow_id in list(self._streams):
            self.wake(workflow_id)

    def is_watched(self, workflow_id: int) -> bool:
        return workflow_id in self._streams

    def wake(self, workflow_id: int) -> None:
        self.deliver(workflow_id, None)

    def deliver(self, workflow_id: int, token: Token | None) -> None:
        with self._lock:
            streams = list(self._streams.get(workflow_id, {}).items())
        for queue, loop in streams:
            if queue.qsize() < _MOST_QUEUED:
                with suppress(RuntimeError):  # its loop has just closed
                    loop.call_soon_threadsafe(queue.put_nowait, token)

    def relay(self, workflow_id: int, tokens: list[Token]) -> None:
        """Send tokens, already delivered here, to the other processes."""
        for token in tokens if connections.is_postgres() else ():
            for start in range(0, len(token["content"]), _CHARACTERS_PER_NOTIFY):
                part = {**token, "content": token["content"][start : start + _CHARACTERS_PER_NOTIFY]}
                part["offset"] = token.get("offset", 0) + start
                payload = json.dumps([self._origin, workflow_id, part])
                statements.query("SELECT pg_notify(%s, %s)", [_CHANNEL, payload])

    def _watch(self) -> None:
        """Poll for changes on behalf of all streams, and on PostgreSQL listen for other processes' tokens."""
        seen: dict[int, Any] = {}
        while True:
            try:
                with ExitStack() as stack:
                    listener = stack.enter_context(_listen()) if connections.is_postgres() else None
                    while viewers := self._watchers():
                        for viewer in connections.with_db_connection(refusals)(viewers):
                            self.wake(viewer.workflow_id)
                        watched = {viewer.workflow_id for viewer in viewers}
                        now = _last_changes(watched)
                        for workflow_id in watched:
                            if now.get(workflow_id) != seen.get(workflow_id, "unseen"):
                                self.wake(workflow_id)
                        seen = now
                        self._receive(listener)
                    return
            except (psycopg.Error, ThreadfoldError):
                logger.warning("Event streams have lost the database, and will reconnect.")
                time.sleep(1)
                if not self._watchers():
                    return

    def _watchers(self) -> set[Viewer]:
        with self._lock:
            self._watching = bool(self._streams)
            return set(self._viewers.values())

    def _receive(self, listener: psycopg.Connection | None) -> None:
        if listener is None:
            time.sleep(_POLL_SECONDS)
            return
        for notice in listener.notifies(timeout=_POLL_SECONDS):
            origin, workflow_id, token = json.loads(notice.payload)
            if origin != self._origin:
                self.deliver(workflow_id, token)


def _listen() -> psycopg.Connection:
    if options.LISTEN_URL:
        connection = psycopg.connect(options.LISTEN_URL, autocommit=True)
    else:
        connection = psycopg.connect(**connections.current().get_connection_params(), autocommit=True)
    connection.execute(f"LISTEN {_CHANNEL}")
    return connection


@connections.with_db_connection
def _last_changes(workflow_ids: set[int]) -> dict[int, Any]:
    return dict(Workflow.objects.filter(pk__in=workflow_ids).values_list("pk", "updated_at"))


hub = Hub()
