"""Removing what a run stored ahead of its checkpoints, when its thread or branch has been deleted.

Under `durability="async"`, pending writes and subgraphs can be stored before the checkpoint that they belong
to. Once one checkpoint is refused, LangGraph sends no later one, so the server would never learn that those
rows continue a deleted conversation. The saver therefore sends an empty child of the refused checkpoint under
each such id. The server refuses that too, and deletes the rows that belong to it.
"""

import threading
from contextlib import suppress
from dataclasses import dataclass, field

from cachetools import LRUCache

from threadfold.errors import Deleted
from threadfold.records import Address, Record, Store

_MOST_LINEAGES = 10_000
_lock = threading.Lock()


@dataclass
class _Lineage:
    ahead: set[str] = field(default_factory=set)  # checkpoints that have rows, and may not be stored yet
    refused: str | None = None


class Leftovers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lineages: LRUCache[tuple[str, str], _Lineage] = LRUCache(_MOST_LINEAGES)

    def went_on(self, at: Address) -> None:
        """A checkpoint was stored, or was read by a run that is starting."""
        with _lock:
            lineage = self._lineages.pop(at[:2], None)
            if lineage and (ahead := {each for each in lineage.ahead if each > (at.thread_ts or "")}):
                self._lineages[at[:2]] = _Lineage(ahead)

    def note(self, at: Address, *, refused: bool = False) -> None:
        """Rows were stored for this checkpoint, or it was `refused` as deleted."""
        with _lock:
            lineage = self._lineages.setdefault(at[:2], _Lineage())
            lineage.ahead.add(at.thread_ts or "")
            if refused:
                lineage.refused = at.thread_ts
            if (parent := lineage.refused) is None:
                return
            ahead, lineage.ahead = lineage.ahead, set()
        for thread_ts in sorted(each for each in ahead if each > parent):
            with suppress(Deleted):
                self._store.put(Record(at.thread_id, at.checkpoint_ns, thread_ts, parent, {}, {}, {}))
