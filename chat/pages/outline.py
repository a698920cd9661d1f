"""The tree as the page draws it: siblings at one indent, each with its replies beneath it."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from itertools import groupby

from chat.models import Tip
from chat.pages.base import link
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from chat.tree.strands import Place

_FEWEST_COLLAPSED = 3
_MOST_OPENED = 200  # by one click on a collapsed row
_DEEPEST_INDENT = 6


@dataclass
class Row:
    entry: Entry
    href: str
    current: bool  # on the branch that is shown
    chosen: bool = False  # the message that the page was opened at
    hidden: int = 0  # the row stands for this many messages, from its own on


@dataclass
class Lane:
    """Messages that follow one another, and then a lane for each alternative at the fork where they end."""

    rows: list[Row]
    forks: list["Lane"] = field(default_factory=list)
    passed: bool = False  # the branch that is shown goes through a later sibling
    continued: bool = False  # its fork is in a later section


class Outline:
    """Each fork indents its alternatives. A fork with no room left for that starts a section further down."""

    def __init__(self, conversation: Conversation, tip: Tip, at: int | None, opened: list[str]) -> None:
        self._conversation, self._head = conversation, tip.header.thread_ts
        self._chosen_depth = min(at or tip.depth, tip.depth)
        self.opened = opened
        entries = conversation.everything()
        self._path = conversation.strands.reach(tip)
        self._children: dict[Place | None, list[Entry]] = defaultdict(list)
        self._shown: list[Entry] = []
        for entry in entries:
            parent = conversation.strands.parent(entry.place) if entry.node.depth > 1 else None
            self._children[parent].append(entry)
        self.branches = sum(not self._children[entry.place] for entry in entries)

        self._continued: deque[Row] = deque()
        firsts = self._children[None]
        self.first_lane = self._lane(firsts[0], 0) if len(firsts) == 1 else Lane([], self._forks(firsts, 1))
        self.sections: list[Lane] = []  # the one row of each repeats the message that it goes on from
        while self._continued:
            row = self._continued.popleft()
            self.sections.append(Lane([row], self._forks(self._children[row.entry.place], 1)))
        conversation.fill_readable(self._shown)

    def _lane(self, first: Entry, indent: int) -> Lane:
        run = [first]
        while len(following := self._children[run[-1].place]) == 1:
            run += following
        rows = self._collapsed(run)
        if following and indent == _DEEPEST_INDENT:
            self._continued.append(rows[-1])
            return Lane(rows, continued=True)
        return Lane(rows, self._forks(following, indent + 1))

    def _forks(self, siblings: list[Entry], indent: int) -> list[Lane]:
        lanes = [self._lane(each, indent) for each in siblings]
        current = next((number for number, each in enumerate(siblings) if self._is_current(each)), 0)
        for lane in lanes[:current]:
            lane.passed = True
        return lanes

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
