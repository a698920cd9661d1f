"""One client's stream of server-sent events."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterator
from datetime import datetime
from typing import Any

from django.db.models import Max, Q
from django.utils import timezone

from chat.live.hub import Token, hub
from chat.models import MessageNode, MessageRevision, Run
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from checkpoints.errors import ThreadfoldError
from checkpoints.models import CheckpointHeader
from workflows.db.connections import borrowing
from workflows.models import Workflow

_HEARTBEAT_SECONDS = 15
_LIFETIME_SECONDS = 3600  # the client then reconnects, which checks its login again
_HEADERS_PER_READ = 200
_ALL_SENT = 10**9
# An event's id: the header that it came with, and how many of that header's events have been sent.
Cursor = tuple[int, int]


def current_cursor(workflow: Workflow) -> Cursor:
    return workflow.headers.aggregate(last=Max("pk", default=0))["last"], _ALL_SENT


def format_cursor(cursor: Cursor) -> str:
    return str(cursor[0]) if cursor[1] == _ALL_SENT else f"{cursor[0]}.{cursor[1]}"


def parse_cursor(text: str) -> Cursor:
    header_id, _, sent = text.partition(".")
    return int(header_id), int(sent or _ALL_SENT)


class Stream:
    def __init__(self, viewer: Any, cursor: Cursor) -> None:
        self._workflow_id, self._cursor = getattr(viewer, "workflow_id", viewer), cursor
        self._opened: datetime = timezone.now()
        self._told: dict[str | None, tuple[Any, ...]] = {}
        self._more = False

    async def events(self) -> AsyncIterator[str]:
        deadline = time.monotonic() + _LIFETIME_SECONDS
        with hub.subscribe(self._workflow_id) as queue:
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
                try:
                    read = await asyncio.to_thread(borrowing(self._read))
                except ThreadfoldError as error:  # the client reconnects, and gets the refusal or the rest
                    yield f": {error.code}\n\n"
                    return
                # A message's tokens come before the message, though the read may have overtaken them.
                queued = [queue.get_nowait() for _ in range(queue.qsize())]
                tokens = [self._token(token) for token in queued if token]
                if text := "".join([*tokens, *self._news(*read)]):
                    yield text
                if self._more or None in queued:
                    queue.put_nowait(None)

    def _token(self, token: Token) -> str:
        started = self._status({"run_id": token["run_id"], "status": "running", "workflow_status": "running"})
        return started + _event("token", token)

    def _news(
        self, messages: list[tuple[Cursor, dict[str, Any]]], statuses: list[dict[str, Any]]
    ) -> Iterator[str]:
        yield from (self._status(each) for each in statuses if each["status"] in ("queued", "running"))
        for cursor, message in messages:
            yield _event("message", message, cursor)
        if not self._more:
            yield from (self._status(each, self._cursor) for each in statuses)

    def _status(self, status: dict[str, Any], cursor: Cursor | None = None) -> str:
        """Each status once, and a run's never backwards."""
        run_id = status["run_id"]
        rank = {"queued": 0, "running": 1}.get(status["status"], 2) if run_id else 0
        told = self._told.get(run_id)
        if told and (rank <= told[0] if run_id else told[1] == status["status"]):
            return ""
        self._told[run_id] = (rank, status["status"])
        self._told[None] = (0, status["workflow_status"])
        return _event("status", {"error": None, "head": None, **status}, cursor)

    def _read(self) -> tuple[list[tuple[Cursor, dict[str, Any]]], list[dict[str, Any]]]:
        # Runs first: a run that is seen to have ended has all its messages in the read that follows.
        runs = Run.objects.filter(workflow=self._workflow_id).select_related("workflow")
        recent = list(runs.filter(Q(heartbeat_at__gte=self._opened) | Q(status__in=["queued", "running"])))
        statuses = [
            {**run_as_json(run), "workflow_status": run.workflow.status}
            for run in sorted(recent, key=lambda run: run.created_at)
        ]
        workflow = Workflow.objects.existing(self._workflow_id)
        if not recent or recent[0].workflow.status == workflow.status:
            status = {"status": workflow.status, "workflow_status": workflow.status}
            statuses.append({"run_id": None, **status, "head": workflow.newest_ts or None})
        return self._messages(workflow), statuses

    def _messages(self, workflow: Workflow) -> list[tuple[Cursor, dict[str, Any]]]:
        conversation = Conversation(workflow)
        last_id, sent = self._cursor
        later = workflow.headers.filter(lineage=0, pk__gte=last_id + (sent == _ALL_SENT)).order_by("pk")
        headers: dict[int, CheckpointHeader] = {header.pk: header for header in later[:_HEADERS_PER_READ]}
        self._more = len(headers) == _HEADERS_PER_READ
        if not headers:
            return []
        nodes = MessageNode.objects.filter(strand__workflow=workflow)
        came: dict[int, dict[int, Entry]] = {pk: {} for pk in headers}
        for node in nodes.filter(header__in=headers).order_by("depth"):
            came[node.header_id][node.pk] = Entry(node)
        for revision in MessageRevision.objects.filter(
            strand__workflow=workflow, header__in=headers
        ).order_by("pk"):
            node = nodes.get(strand=revision.strand_id, depth=revision.depth)
            entry = came[revision.header_id].setdefault(node.pk, Entry(node))
            setattr(entry, "asked" if revision.asks else "rewrite", revision)
        conversation.fill([entry for entries in came.values() for entry in entries.values()])
        found = []
        for pk, entries in came.items():
            names = {"run_id": headers[pk].metadata_value("run_id"), "head": headers[pk].thread_ts}
            numbered = enumerate(entries.values(), 1)
            found += [
                ((pk, n), {**entry.as_json(), **names}) for n, entry in numbered if (pk, n) > self._cursor
            ]
        self._cursor = (max(headers), _ALL_SENT)
        return found


def run_as_json(run: Run) -> dict[str, Any]:
    return {"run_id": str(run.pk), "status": run.status, "error": run.error or None, "head": run.head_ts}


def _event(name: str, data: dict[str, Any], cursor: Cursor | None = None) -> str:
    event_id = f"id: {format_cursor(cursor)}\n" if cursor else ""
    return f"event: {name}\n{event_id}data: {json.dumps(data)}\n\n"
