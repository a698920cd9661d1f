"""The trace: what changed on the way to a checkpoint, whichever way the changes are stored."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from checkpoints.encoding.equality import identical
from checkpoints.models import CheckpointHeader
from checkpoints.store.fold import unlisted
from checkpoints.store.reader import Reader, Step
from threadfold.edits import extend
from threadfold.errors import NotFound
from threadfold.values import Value, content_of

APPEND, REPLACE = "conversation", "compaction"


class Change(NamedTuple):
    channel: str
    thread_ts: str
    step_action: str
    value: Value


def changes(reader: Reader, head: CheckpointHeader) -> Iterator[Change]:
    for step in reader.walk([head, *reader.ancestors(head)], in_place=True):
        yield from changes_at(step)


def changes_at(step: Step) -> Iterator[Change]:
    """What one step added to each channel, or the channel's new value if it did more than add."""
    thread_ts = step.header.thread_ts
    for channel, value in {**step.state, **unlisted(step.header)}.items():
        if step.appended and channel in step.appended:
            yield Change(channel, thread_ts, APPEND, step.appended[channel])
            continue
        before = (step.before or {}).get(channel)
        if (added := step.superseded.get(channel)) is not None:
            yield Change(channel, thread_ts, APPEND, added)
            before = extend(before, added)
        added = None if before is None else _added(content_of(before), content_of(value))
        if added is None:
            yield Change(channel, thread_ts, REPLACE, value)
        elif added:
            yield Change(channel, thread_ts, APPEND, added)


def _added(before: Value, after: Value) -> Any:
    """What an append would have to add: empty if nothing changed, and `None` if no append can do it."""
    if before is after:
        return []
    if isinstance(before, list) and isinstance(after, list):
        kept = after[: len(before)]
        if kept == before or (len(kept) == len(before) and all(map(identical, before, kept))):
            return after[len(before) :]
        return None
    if isinstance(before, dict) and isinstance(after, dict) and before.keys() <= after.keys():
        added = {}
        for key, entry in after.items():
            inner = _added(before[key], entry) if key in before else None
            if inner is None and isinstance(entry, list) and isinstance(before.get(key), list):
                return None
            if inner is None or inner:
                added[key] = inner or entry
        return added
    return [] if type(before) is type(after) and identical(before, after) else None


def end_of_group(reader: Reader, head: CheckpointHeader, group: int) -> CheckpointHeader:
    """The last checkpoint of a thread group on the way to `head`."""
    if head.current_thread == group:
        return head
    for header in reader.ancestors(head):
        if header.current_thread == group:
            return header
    raise NotFound(f"There is no thread group {group} on the way to checkpoint {head.thread_ts}.")
