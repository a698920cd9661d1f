"""The optional limit on what one owner stores.

Adding up an owner's rows is slow, so a process does it seldom. In between it adds the uncompressed size
of what it writes, which is more than is stored, and measures again when that sum reaches the quota.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from django.db.models import Sum
from django.db.models.functions import Length
from django.db.models.signals import post_delete
from django.dispatch import receiver

from checkpoints.models import (
    ArchivePart,
    CheckpointBlob,
    CheckpointChunk,
    CheckpointHeader,
    CheckpointWrite,
    LegacyCheckpoint,
)
from checkpoints.store.signals import history_rewritten
from threadfold.errors import TooLarge
from workflows.conf import options
from workflows.models import Workflow

# How long a measure is trusted, and so how late another process's writes and deletions are noticed.
_SECONDS_WITH_ROOM, _SECONDS_WHEN_FULL = 60, 2
_SIZES: dict[Any, Any] = {
    CheckpointHeader: Length("body"),
    CheckpointBlob: Length("data"),
    CheckpointChunk: Length("data"),
    CheckpointWrite: Length("data"),
    LegacyCheckpoint: Length("data"),
    ArchivePart: "row_bytes",  # as if unpacked, so that opening a workflow never uses up the quota
}


@dataclass
class _Usage:
    measured: int
    expires: float
    written_since: int = 0

    def is_stale(self, quota: int) -> bool:
        room = max(quota - self.measured, quota // 100)  # or the last few writes would each measure
        return time.monotonic() > self.expires or self.written_since >= max(room, 1)


# The apps above this one add functions that give an owner's bytes in their own tables.
other_usage: list[Callable[[Any], int]] = []
_usages: dict[Any, _Usage] = {}
_waived = ContextVar("quota_waived", default=False)


@contextmanager
def waived() -> Iterator[None]:
    """For what must not be lost: the result of a tool that has run, or what a deletion writes back."""
    token = _waived.set(True)
    try:
        yield
    finally:
        _waived.reset(token)


def admit(owner_id: Any, size: int = 0) -> None:
    """Refuse a write if its owner has reached the quota. `size` is about the most that it can add."""
    quota = options.QUOTA_BYTES
    if not quota or _waived.get():
        return
    usage = _usages.get(owner_id)
    if usage is None or usage.is_stale(quota):
        had_room = usage is not None and usage.measured < quota
        measured = stored_by(owner_id)
        seconds = _SECONDS_WITH_ROOM if measured < quota else _SECONDS_WHEN_FULL
        usage = _usages[owner_id] = _Usage(measured, time.monotonic() + seconds)
        if had_room and measured >= quota:
            # The sum may include a copy or an import that the refusal below undoes.
            forget(owner_id)
    if usage.measured >= quota:
        raise TooLarge(
            f"This account stores {usage.measured:,} bytes, and its quota is {quota:,} "
            "(THREADFOLD_QUOTA_BYTES). Delete conversations, branches or store items to make room."
        )
    usage.written_since += size


def stored_by(owner_id: Any) -> int:
    """Compressed bytes of checkpoints and pending writes, without the database's own overhead."""
    in_rows = sum(
        model.objects.filter(workflow__owner=owner_id).aggregate(size=Sum(size, default=0))["size"]
        for model, size in _SIZES.items()
    )
    return in_rows + sum(measure(owner_id) for measure in other_usage)


def forget(owner_id: Any) -> None:
    """Call it after a deletion, so that the owner's next write measures again."""
    _usages.pop(owner_id, None)


@receiver(post_delete, sender=Workflow)
def _on_deletion(*, instance: Workflow, **_: Any) -> None:
    forget(instance.owner_id)


@receiver(history_rewritten)
def _on_removal(*, workflow: Workflow, **_: Any) -> None:
    forget(workflow.owner_id)
