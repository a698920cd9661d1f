"""One client's stream of server-sent events."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterator
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from django.db.models import Max, Q
from django.utils import timezone

from chat.live.arrivals import ALL_SENT, Arrivals, Cursor, since
from chat.live.hub import Token, hub
from chat.live.viewers import Viewer, refusals
from chat.models import ACTIVE_STATUSES, Run
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from threadfold.errors import ThreadfoldError
from workflows.consistency import consistent_read
from workflows.db.connections import with_db_connection
from workflows.models import Workflow

_HEARTBEAT_SECONDS = 15
_LIFETIME_SECONDS = 3600  # the client then reconnects


def current_cursor(workflow: Workflow) -> Cursor:
    return Cursor(Reader(workflow).headers.aggregate(last=Max("pk", default=0))["last"])


def format_cursor(cursor: Cursor) -> str:
    return str(cursor.header_id) if cursor.sent == ALL_SENT else f"{cursor.header_id}.{cursor.sent}"


def parse_cursor(text: str) -> Cursor:
    header_id, _, sent = text.partition(".")
    return Cursor(int(header_id), int(sent or ALL_SENT))


class _Read(NamedTuple):
    arrivals: Arrivals
    newest_step: CheckpointHeader | None  # the last one written in any lineage, if it is new to this stream
    statuses: list[dict[str, Any]]
    unannounced: object  # differs after a change that brings neither a checkpoint nor a new status


class Stream:
    def __init__(self, viewer: Viewer, cursor: Cursor) -> None:
        self._viewer, self._cursor = viewer, cursor
        self._last_step = cursor.header_id
        self._opened: datetime = timezone.now()
        self._run_stages: dict[str, int] = {}  # the stage of each run that was last sent
        self._workflow_status: str | None = None  # the one that was last sent
        self._unannounced: object = None

    async def events(self) -> AsyncIterator[str]:
        deadline = time.monotonic() + _LIFETIME_SECONDS
        with hub.subscribe(self._viewer) as queue:
            yield "retry: 1000\n\n"
            queue.put_nowait(None)
            heartbeat = time.monotonic() + _HEARTBEAT_SECONDS
            while time.monotonic() < deadline:
                try:
                    token = await asyncio.wait_for(queue.get(), heartbeat - time.monotonic())
                except TimeoutError:
                    heartbeat = time.monotonic() + _HEARTBEAT_SECONDS
                    yield ": heartbeat\n\n"
                    continue
                if token:
                    yield self._token(token)
                    continue
                last_read = hub.closed
                try:
                    read = await asyncio.to_thread(with_db_connection(self._read))
                except ThreadfoldError as error:  # the client reconnects, and gets the refusal or the rest
                    yield f": {error.code}\n\n"
                    return
                # A message's tokens come before the message, though the read may have overtaken them.
                queued = [queue.get_nowait() for _ in range(queue.qsize())]
                tokens = [self._token(token) for token in queued if token]
                if tokens:  # a run is under way, whatever the workflow's status was when it was read
                    read = read._replace(statuses=[each for each in read.statuses if each["run_id"]])
                if text := "".join([*tokens, *self._news(read)]):
                    yield text
                if last_read:
                    return
                if read.arrivals.more or None in queued:
                    queue.put_nowait(None)

    def _token(self, token: Token) -> str:
        started = self._status({"run_id": token["run_id"], "status": "running", "workflow_status": "running"})
        return started + _event("token", token)

    def _news(self, read: _Read) -> Iterator[str]:
        """A run's start comes before what it wrote, and its end after."""
        yield from (self._status(each) for each in read.statuses if each["status"] in ACTIVE_STATUSES)
        for cursor, message in read.arrivals.messages:
            yield _event("message", message, cursor)
        self._cursor = read.arrivals.cursor
        if step := read.newest_step:
            self._last_step = step.pk
            place = {"thread_ts": step.thread_ts, "checkpoint_ns": step.checkpoint_ns}
            yield _event("step", {**place, "run_id": step.metadata_value("run_id")})
        if read.unannounced != self._unannounced:  # send the status again, so that the page reloads
            self._unannounced, self._workflow_status = read.unannounced, None
        if not read.arrivals.more:
            yield from (self._status(each, self._cursor) for each in read.statuses)

    def _status(self, status: dict[str, Any], cursor: Cursor | None = None) -> str:
        """Return the event, or nothing if this status or a later one of the same run has been sent."""
        if run_id := status["run_id"]:
            stage = {"queued": 1, "running": 2}.get(status["status"], 3)
            if stage <= self._run_stages.get(run_id, 0):
                return ""
            self._run_stages[run_id] = stage
        elif status["status"] == self._workflow_status:
            return ""
        self._workflow_status = status["workflow_status"]
        return _event("status", {"error": None, "head": None, **status}, cursor)

    def _read(self) -> _Read:
        # Read the runs first, so that a run that has ended has all its messages in the read that follows.
        runs = Run.objects.filter(workflow=self._viewer.workflow_id).select_related("workflow")
        recent = list(runs.filter(Q(heartbeat_at__gte=self._opened) | Q(status__in=ACTIVE_STATUSES)))
        statuses = [
            {**run_as_json(run), "workflow_status": run.workflow.status}
            for run in sorted(recent, key=lambda run: run.created_at)
        ]
        workflow = Workflow.objects.existing(self._viewer.workflow_id)
        # A status that has changed since the runs were read is left to the next read, which has its run.
        unchanged = not recent or recent[0].workflow.status == workflow.status
        if unchanged and workflow.status != Workflow.Status.RUNNING:
            status = {"status": workflow.status, "workflow_status": workflow.status}
            status["updated_at"] = workflow.updated_at.isoformat()
            statuses.append({"run_id": None, **status, "head": workflow.newest_ts or None})
        step = Reader(workflow).headers.filter(pk__gt=self._last_step).order_by("pk").last()
        # Neither a deleted message nor a further interrupt of an outside agent changes the status.
        asks_outside = not recent and workflow.status == Workflow.Status.INPUT_REQUIRED
        unannounced = (workflow.generation, asks_outside and workflow.updated_at)
        arrivals = consistent_read(workflow, partial(since, workflow, self._cursor))
        # Check access last, so that nothing is sent that was written after the viewer's access ended.
        if refusal := refusals([self._viewer]).get(self._viewer):
            raise refusal
        return _Read(arrivals, step, statuses, unannounced)


def run_as_json(run: Run) -> dict[str, Any]:
    return {"run_id": str(run.pk), "status": run.status, "error": run.error or None, "head": run.head_ts}


def _event(name: str, data: dict[str, Any], cursor: Cursor | None = None) -> str:
    event_id = f"id: {format_cursor(cursor)}\n" if cursor else ""
    return f"event: {name}\n{event_id}data: {json.dumps(data)}\n\n"
