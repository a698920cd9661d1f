"""What the row of a pending write holds.

A trigger is a write of `None` to a `branch:to:` channel, which only names the next node. It shares the
row of the write before it, which halves the number of rows.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from langgraph.checkpoint.base import WRITES_IDX_MAP

from threadfold.records import Write
from threadfold.values import NONE, Item, pack


class WriteData(NamedTuple):
    """A row's `data` column."""

    item: Item
    task_path: str
    triggers: list[tuple[int, str]]  # the `idx` and the channel of each


def by_row(writes: Iterable[Write]) -> list[list[Write]]:
    """Each row's writes: one of any kind, then its triggers."""
    distinct: dict[tuple[str, int], Write] = {}  # a statement may name a row only once
    for write in map(_renumbered, writes):
        if write.idx < 0 or (write.task_id, write.idx) not in distinct:
            distinct[write.task_id, write.idx] = write
    rows: list[list[Write]] = []
    for write in distinct.values():
        if rows and _is_trigger_after(rows[-1][0], write):
            rows[-1].append(write)
        else:
            rows.append([write])
    return rows


def _is_trigger_after(first: Write, write: Write) -> bool:
    is_trigger = write.item == NONE and write.channel.startswith("branch:to:")
    same_task = (first.task_id, first.task_path) == (write.task_id, write.task_path)
    return is_trigger and same_task and 0 <= first.idx < write.idx


def _renumbered(write: Write) -> Write:
    """LangGraph gives interrupts, errors and resumes a negative `idx`. GitLab's service counts from 0."""
    return write._replace(idx=WRITES_IDX_MAP[write.channel]) if write.channel in WRITES_IDX_MAP else write


def packed(row: list[Write]) -> bytes:
    first, *triggers = row
    data = WriteData(first.item, first.task_path, [(each.idx, each.channel) for each in triggers])
    return pack(tuple(data))


def writes_in(task_id: str, idx: int, channel: str, unpacked: Any) -> list[Write]:
    data = WriteData(*unpacked)
    first = _renumbered(Write(data.task_path, task_id, idx, channel, data.item))
    return [first, *(Write(data.task_path, task_id, *trigger, NONE) for trigger in data.triggers)]
