"""The replies that a run is writing: sent on as tokens, and saved for a page that opens in mid-reply."""

import threading
import time

from langchain_core.messages import AIMessageChunk

from chat.live.hub import Token, hub
from chat.models import Run
from workflows.db import connections
from workflows.limits import storable

_SAVE_SECONDS = 0.25


class Drafts:
    """The graph's event loop adds to it. Another thread calls `relay` and `save`, which use the database."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._lock = threading.Lock()
        self._texts: dict[str, str] = {}  # by message id; parallel nodes write several at once
        self._ended: set[str] = set()
        self._unrelayed: dict[str, Token] = {}
        self._saved = (run.draft_id, run.draft)
        self._next_save = 0.0

    def add(self, chunk: object) -> None:
        if not isinstance(chunk, AIMessageChunk):
            return
        message_id, text = storable(str(chunk.id)[:200]), storable(str(chunk.text))
        with self._lock:
            if chunk.chunk_position == "last":
                self._ended.add(message_id)
            if not text:
                return
            before = self._texts.get(message_id, "")
            self._texts[message_id] = before + text
            token: Token = {
                "run_id": str(self._run.pk),
                "start_ts": self._run.start_ts,
                "message_id": message_id,
                "offset": len(before),
                "content": text,
            }
            self._unrelayed.setdefault(message_id, {**token, "content": ""})["content"] += text
        hub.deliver(self._run.workflow_id, token)

    def drop_ended(self) -> None:
        """Call it when a node has finished, since its replies are then in the state."""
        with self._lock:
            self._texts = {each: text for each, text in self._texts.items() if each not in self._ended}
            self._ended.clear()

    def drop_all(self) -> None:
        with self._lock:
            self._texts.clear()

    def relay(self) -> None:
        """Send the new tokens to the other processes."""
        with self._lock:
            tokens, self._unrelayed = list(self._unrelayed.values()), {}
        if tokens:
            connections.with_db_connection(hub.relay)(self._run.workflow_id, tokens)

    def save(self, *, last_time: bool) -> None:
        """Put the oldest unfinished reply on the run, a few times a second at most."""
        with self._lock:
            draft = next(iter(self._texts.items()), ("", ""))
        if draft != self._saved and (last_time or time.monotonic() >= self._next_save):
            _store(self._run, *draft)
            self._saved, self._next_save = draft, time.monotonic() + _SAVE_SECONDS


@connections.with_db_connection
def _store(run: Run, message_id: str, text: str) -> None:
    with connections.write_transaction():
        Run.objects.filter(pk=run.pk, restarts=run.restarts).update(draft_id=message_id, draft=text)
