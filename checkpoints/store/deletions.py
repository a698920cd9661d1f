"""Remembering which checkpoints were deleted, so that an agent that is still running cannot bring them back.

Its next checkpoint holds the whole state. Without this record, that would look like a child whose parent is
still on its way.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.db.models.signals import pre_delete
from django.dispatch import receiver
from django.utils import timezone

from checkpoints.encoding.json import plain_item
from checkpoints.models import Deletion
from checkpoints.packing.unpacking import archived_headers
from checkpoints.store import queries
from checkpoints.store.reader import Reader
from checkpoints.store.threads import owner_key
from threadfold.errors import BrokenChain, Deleted
from threadfold.records import Record
from threadfold.values import NONE, hash64, pack
from workflows.db import statements
from workflows.models import Workflow

# It only has to outlast one run of a graph, since the next one begins by reading what is stored.
_KEPT_FOR = timedelta(days=30)
Name = tuple[str, str]  # a checkpoint's namespace and id


def thread_key(owner_id: Any, thread_id: str) -> int:
    return hash64(pack([str(owner_key(owner_id)), thread_id]))


def remember(workflow: Workflow, names: Iterable[Name]) -> None:
    """Call it with the workflow locked."""
    if hashes := b"".join(map(_hash, names)):
        now, key = timezone.now(), thread_key(workflow.owner_id, workflow.thread_id)
        Deletion.objects.filter(deleted_at__lt=now - _KEPT_FOR).delete()
        Deletion(key, _hashes(workflow) + hashes, now).save()


def check_checkpoint(workflow: Workflow, record: Record) -> None:
    """Refuse a checkpoint that was deleted, or whose parent or calling step was."""
    if not (hashes := _hashes(workflow)):
        return
    own = (record.checkpoint_ns, record.thread_ts)
    if not (record.checkpoint_ns or record.parent_ts):
        if _hash(own) in hashes:  # its writer is sending the whole thread again, from the start
            Deletion.objects.filter(pk=thread_key(workflow.owner_id, workflow.thread_id)).delete()
        return
    callers = plain_item(record.metadata.get("parents", NONE))
    names = [own, (record.checkpoint_ns, record.parent_ts)]
    for name in [*names, *(callers.items() if isinstance(callers, dict) else ())]:
        _check(workflow, name, hashes)


def were_deleted(workflow: Workflow, names: Iterable[Name]) -> bool:
    hashes = _hashes(workflow)
    return bool(hashes) and any(_hash(name) in hashes for name in names)


def check_writes(workflow: Workflow, name: Name) -> None:
    """Refuse pending writes for a checkpoint that was deleted."""
    _check(workflow, name, _hashes(workflow))


def _check(workflow: Workflow, name: tuple[str, Any], hashes: bytes) -> None:
    checkpoint_ns, thread_ts = name
    # An import may have stored it again since.
    if hashes and _hash(name) in hashes and not Reader(workflow, None).find(thread_ts, checkpoint_ns):
        raise Deleted(
            f"Checkpoint {thread_ts} of thread {workflow.thread_id!r} was deleted during this run, "
            "so nothing was stored. A new run starts from what the thread holds now."
        )


def _hash(name: tuple[str, Any]) -> bytes:
    return hash64(json.dumps(name).encode()).to_bytes(8)


def _hashes(workflow: Workflow) -> bytes:
    rows = statements.query(queries.DELETED_HASHES, [thread_key(workflow.owner_id, workflow.thread_id)])
    return rows[0][0] if rows else b""


@receiver(pre_delete, sender=Workflow)
def _on_deletion(*, instance: Workflow, origin: Any, **_: Any) -> None:
    if (origin.model if isinstance(origin, QuerySet) else type(origin)) is not Workflow:
        return  # its owner is being deleted, so nobody can write to the thread again
    names = statements.query(queries.CHECKPOINT_NAMES, [instance.pk])
    if statements.query(queries.IS_PACKED, [instance.pk]):
        with suppress(BrokenChain):
            names += ((header.checkpoint_ns, header.thread_ts) for header in archived_headers(instance.pk))
    remember(instance, names)
