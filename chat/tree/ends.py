"""Where the branches of a message tree end."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate

from chat.models import Tip
from checkpoints.store.reader import Reader
from workflows.db import statements

_DEEPEST_TIPS = f"""
SELECT {statements.columns(Tip, "t")} FROM chat_strand s
JOIN chat_tip t ON t.strand_id = s.id AND t.depth = (SELECT max(depth) FROM chat_tip WHERE strand_id = s.id)
WHERE s.workflow_id = %s
"""


class Ends:
    """`starts` gives, oldest first, the strand and the depth of the message that each strand follows."""

    def __init__(self, reader: Reader, starts: Mapping[int, tuple[int, int] | None]) -> None:
        # By strand: the newest checkpoint that ends at its last message.
        self.own = {strand: tip for strand, tip in _own_ends(reader).items() if strand in starts}
        # By strand: the depths of its forks, rising, and the newest end beyond each fork or a deeper one.
        self._fork_depths: dict[int, list[int]] = {}
        self._newest_from: dict[int, list[Tip | None]] = {}
        forks: dict[int, list[tuple[int, Tip | None]]] = defaultdict(list)
        for strand, start in reversed(list(starts.items())):  # a strand is newer than its parent
            deepest_first = sorted(forks[strand], key=lambda fork: -fork[0])
            ends = [self.own.get(strand), *(end for _, end in deepest_first)]
            self._fork_depths[strand] = [depth for depth, _ in reversed(deepest_first)]
            self._newest_from[strand] = list(accumulate(ends, _newer))[::-1]
            if start:
                parent, depth = start
                forks[parent].append((depth, self._newest_from[strand][0]))

    def newest(self, strand: int, depth: int) -> Tip | None:
        """The last checkpoint of the newest branch through a message."""
        return self._newest_from[strand][bisect_left(self._fork_depths[strand], depth)]


def _own_ends(reader: Reader) -> dict[int, Tip]:
    rows = statements.named(_DEEPEST_TIPS, [reader.workflow.pk])
    headers = reader.by_id([row["header_id"] for row in rows])
    rows = [row for row in rows if row["header_id"] in headers]
    newest = {row["strand_id"]: row for row in sorted(rows, key=lambda r: headers[r["header_id"]].thread_ts)}
    ends = {strand: statements.instance(Tip, row) for strand, row in newest.items()}
    for tip in ends.values():
        tip.header = headers[tip.header_id]
    return ends


def _newer(one: Tip | None, other: Tip | None) -> Tip | None:
    if one is None or other is None:
        return one or other
    return max(one, other, key=lambda tip: tip.header.thread_ts)
