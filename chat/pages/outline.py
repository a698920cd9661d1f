"""The tree as the page draws it: nested lanes, with long runs of messages collapsed."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby

from chat.models import Tip
from chat.pages.base import link
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from chat.tree.strands import Place

_FEWEST_COLLAPSED = 3
_MOST_OPENED = 200  # by one click on a collapsed row


@dataclass
class Row:
    entry: Entry
    href: str
    current: bool  # on the branch that is shown
    chosen: bool = False  # the message that the page was opened at
    hidden: int = 0  # the row stands for this many messages, from its own on
    sibling: str = ""  # such as "2/3"
    passed: bool = False  # the branch that is shown goes through a later sibling
    is_end: bool = False
    # The lanes of its message's alternatives: the older ones above it, the newer ones below.
    older: list[list["Row"]] = field(default_factory=list)
    newer: list[list["Row"]] = field(default_factory=list)


class Outline:
    """At a fork the largest subtree keeps the lane, so lanes nest only as deep as the log of the size."""

    def __init__(self, conversation: Conversation, tip: Tip, at: int | None, opened: list[str]) -> None:
        self._conversation, self._head = conversation, tip.header.thread_ts
        self._chosen_depth = min(at or tip.depth, tip.depth)
        self.opened = opened
        entries = conversation.everything()
        self._path = conversation.strands.reach(tip)
        self._children: dict[Place | None, list[Entry]] = defaultdict(list)
        self._descendants: dict[Place | None, int] = defaultdict(int)
        self._shown: list[Entry] = []
        parents = [
            conversation.strands.parent(entry.place) if entry.node.depth > 1 else None for entry in entries
        ]
        for entry, parent in zip(entries, parents, strict=True):
            self._children[parent].append(entry)
        for entry, parent in zip(reversed(entries), reversed(parents), strict=True):
            self._descendants[parent] += self._descendants[entry.place] + 1
        self.branches = sum(not self._children[entry.place] for entry in entries)
        self.rows = self._lane(self._children[None])
        conversation.fill_readable(self._shown)

    def _lane(self, siblings: list[Entry]) -> list[Row]:
        rows = []
        while siblings:
            kept = max(reversed(range(len(siblings))), key=lambda n: self._descendants[siblings[n].place])
            run = [siblings[kept]]
            while len(following := self._children[run[-1].place]) == 1:
                run += following
            added = self._collapsed(run)
            if len(siblings) > 1:
                lanes = [added if n == kept else self._lane([each]) for n, each in enumerate(siblings)]
                _number([lane[0] for lane in lanes])
                added[0].older, added[0].newer = lanes[:kept], lanes[kept + 1 :]
            added[-1].is_end = not following
            rows += added
            siblings = following
        return rows

    def _collapsed(self, run: list[Entry]) -> list[Row]:
        """A run's first and last messages, the chosen one and those opened, and one row for each gap."""
        shown = {0, len(run) - 1}
        for n, entry in enumerate(run):
            if self._is_chosen(entry):
                shown.add(n)
            if entry.key in self.opened:
                shown.update(range(n, n + _MOST_OPENED))
        rows: list[Row] = []
        for is_shown, group in groupby(range(len(run)), shown.__contains__):
            entries = [run[n] for n in group]
            if is_shown or len(entries) < _FEWEST_COLLAPSED:
                rows += map(self._row, entries)
            else:
                rows.append(self._gap(entries))
        return rows

    def _is_current(self, entry: Entry) -> bool:
        return entry.node.depth <= self._path.get(entry.node.strand_id, 0)

    def _is_chosen(self, entry: Entry) -> bool:
        return entry.node.depth == self._chosen_depth and self._is_current(entry)

    def _row(self, entry: Entry) -> Row:
        conversation, current = self._conversation, self._is_current(entry)
        self._shown.append(entry)
        head = self._head if current else conversation.fork_thread_ts(entry)
        href = link(conversation.workflow, head=head, at=entry.node.depth)
        return Row(entry, href, current, chosen=self._is_chosen(entry))

    def _gap(self, entries: list[Entry]) -> Row:
        first = entries[0]
        href = link(
            self._conversation.workflow,
            "tree",
            head=self._head,
            at=self._chosen_depth,
            open=[*self.opened, first.key],
        )
        return Row(first, href, self._is_current(first), hidden=len(entries))


def _number(siblings: list[Row]) -> None:
    current = next((n for n, row in enumerate(siblings) if row.current), 0)
    for n, row in enumerate(siblings):
        row.sibling, row.passed = f"{n + 1}/{len(siblings)}", n < current
