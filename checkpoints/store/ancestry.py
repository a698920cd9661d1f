"""Following the links between checkpoints."""

from collections.abc import Iterator
from typing import NamedTuple

from checkpoints.models import CheckpointHeader, unreadable
from checkpoints.store import queries
from workflows.db import connections, statements

_FIRST_BATCH, _LARGEST_BATCH = 200, 5000


class Link(NamedTuple):
    """A checkpoint's place. It is much cheaper to fetch than its header."""

    pk: int
    parent_id: int | None
    thread_ts: str
    parent_ts: str | None
    channel_keys: str | None  # as JSON


def links_above(header: CheckpointHeader) -> Iterator[Link]:
    """The parent, its parent and so on, fetched as they are needed."""
    child = Link(header.pk, header.parent_id, header.thread_ts, header.parent_ts, None)
    seen, most = {header.pk}, _FIRST_BATCH
    sql = queries.path(connections.current().vendor)
    while child.parent_id:
        rows = statements.query(sql, {"start": child.parent_id, "most": most})
        if not rows:
            raise unreadable(child.thread_ts, f"its parent {child.parent_ts} is missing")
        for link in map(Link._make, rows):
            if link.pk in seen or link.thread_ts != child.parent_ts:
                raise unreadable(
                    child.thread_ts, "the link to its parent is damaged, or makes it its own ancestor"
                )
            seen.add(link.pk)
            yield link
            child = link
        most = min(most * 4, _LARGEST_BATCH)


def parents_first(headers: list[CheckpointHeader]) -> list[CheckpointHeader]:
    """The headers in the order in which they were written, but never a child before its parent."""
    left = {header.pk: header for header in headers}
    ordered: list[CheckpointHeader] = []
    for pk in sorted(left):
        path = []
        while header := left.pop(pk, None):
            path.append(header)
            pk = header.parent_id or 0
        ordered += reversed(path)
    return ordered
