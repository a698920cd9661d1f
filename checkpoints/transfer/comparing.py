"""Comparing a thread here with the same thread in a database of LangGraph's."""

from collections.abc import Collection
from contextlib import suppress

from checkpoints.encoding.equality import identical, identical_states
from checkpoints.transfer.joining import joined
from checkpoints.transfer.versions import with_text_versions
from threadfold.errors import Conflict, Invalid
from threadfold.records import Record, Write
from threadfold.values import State

Place = tuple[str, str]  # a checkpoint's namespace and id


def place_of(record: Record) -> Place:
    return record.checkpoint_ns, record.thread_ts


def check_related(here: set[Place], there: set[Place]) -> None:
    if here and there and here.isdisjoint(there):
        raise Conflict("A different conversation already has this thread_id.")


def difference(one: Record, other: Record) -> str | None:
    """What differs between two copies of a checkpoint, apart from the spelling of their versions."""
    one, other = (with_text_versions(each, lambda value: "1") for each in (one, other))
    if one.parent_ts != other.parent_ts:
        return "its parent"
    if not identical_states(one.fields, other.fields):
        return "the tasks that are due"
    return None if _same_values(one.values, other.values) else "its values"


def _same_values(one: State, other: State) -> bool:
    if identical_states(one, other):
        return True
    with suppress(Invalid):  # joining changes how bytes, and JSON beside objects, are written
        return identical(joined(one), joined(other))
    return False


def writes_to_copy(thread_ts: str, wanted: Collection[Write], present: Collection[Write]) -> list[Write]:
    """Those of a checkpoint's pending writes that the copy lacks, or has in an earlier form.

    An interrupt, an answer or an error has a negative `idx`, and replaces the task's earlier one. If the
    copy has a write that the original lacks, its run has gone on, and its own are the later ones.
    """
    by_key = {(write.task_id, write.idx): write for write in present}
    missing, replaced = [], []
    for write in wanted:
        other = by_key.pop((write.task_id, write.idx), None)
        if other is None:
            missing.append(write)
        elif other.channel != write.channel or not identical(other.item, write.item):
            replaced.append(write)
    has_gone_on = bool(by_key)
    if any(write.idx >= 0 for write in replaced) or (has_gone_on and missing):
        raise Conflict(f"The step after checkpoint {thread_ts} has run differently in the two databases.")
    return [] if has_gone_on else missing + replaced
