"""The tree as the page draws it: nested lanes, with long runs collapsed."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from chat.models import Tip
from chat.pages.base import link
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from chat.tree.strands import Place

_SHORTEST_COLLAPSED = 5
_MOST_OPENED = 200


@dataclass
class Row:
    entry: Entry
    current: bool  # on the branch that is shown
    href: str
    hidden: int = 0  # the row stands for this many messages, from its own on
    sibling: str = ""
    is_end: bool = False
    alternatives: list[list["Row"]] = field(default_factory=list)  # lanes that part just before this row


class Outline:
    """At a fork the largest subtree keeps the lane, so lanes nest only as deep as the log of the size."""

    def __init__(self, conversation: Conversation, tip: Tip, opened: Collection[str]) -> None:
        self._conversation, self._tip, self._opened = conversation, tip, opened
        entries = conversation.everything()
        self._path = conversation.strands.reach(tip)
        self._children: dict[Place | None, list[Entry]] = defaultdict(list)
        self._sizes: dict[Place | None, int] = defaultdict(int)
        self._shown: list[Entry] = []
        for entry in reversed(entries):
            parent = conversation.strands.parent(entry.place) if entry.node.depth > 1 else None
            self._children[parent].insert(0, entry)
            self._sizes[parent] += self._sizes[entry.place] + 1
        self.branches = sum(not self._children[entry.place] for entry in entries)
        self.rows = self._lane(self._children[None])
        conversation.fill_readable(self._shown)

    def _lane(self, choices: list[Entry]) -> list[Row]:
        rows = []
        while choices:
            run = [max(reversed(choices), key=lambda entry: self._sizes[entry.place])]
            while len(following := self._children[run[-1].place]) == 1:
                run += following
            added = self._collapsed(run)
            added[0].alternatives = [self._lane([other]) for other in choices if other is not run[0]]
            added[-1].is_end = not following
            rows += added
            choices = following
        return rows

    def _collapsed(self, run: list[Entry]) -> list[Row]:
        rows, at = [self._row(run[0])], 1
        while len(run) >= _SHORTEST_COLLAPSED and run[at].key in self._opened and at < len(run) - 1:
            rows += map(self._row, more := run[at : min(at + _MOST_OPENED, len(run) - 1)])
            at += len(more)
        if len(run) - at + 1 < _SHORTEST_COLLAPSED:
            return rows + [self._row(entry) for entry in run[at:]]
        href = link(
            self._conversation.workflow,
            "tree",
            head=self._tip.header.thread_ts,
            open=[*self._opened, run[at].key],
        )
        return [
            *rows,
            Row(run[at], self._is_current(run[at]), href, hidden=len(run) - at - 1),
            self._row(run[-1]),
        ]

    def _is_current(self, entry: Entry) -> bool:
        return entry.node.depth <= self._path.get(entry.node.strand_id, 0)

    def _row(self, entry: Entry) -> Row:
        conversation, current = self._conversation, self._is_current(entry)
        self._shown.append(entry)
        head = self._tip.header.thread_ts if current else conversation.fork_thread_ts(entry)
        siblings = conversation.strands.siblings(entry.place)
        sibling = f"{siblings.index(entry.place) + 1}/{len(siblings)}" if len(siblings) > 1 else ""
        return Row(
            entry, current, link(conversation.workflow, head=head, at=entry.node.depth), sibling=sibling
        )
