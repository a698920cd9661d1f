"""The shape of a workflow's message tree, worked out from its strands."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

from django.utils.functional import cached_property

from chat.models import MessageNode, MessageRevision, Tip
from chat.tree.ends import Ends
from checkpoints.store.reader import Reader
from workflows.db import statements
from workflows.db.batches import batches
from workflows.models import Workflow

_STRANDS = "SELECT id, parent_id, fork_depth FROM chat_strand WHERE workflow_id = %s AND id <= %s ORDER BY id"
_ANY_STRAND = 2**63 - 1
_NODES_IN_SPAN = f"""
SELECT {statements.columns(MessageNode, "n")} FROM chat_messagenode n
WHERE n.strand_id = %s AND n.depth BETWEEN %s AND %s
"""
_SPANS_PER_QUERY = 100


class Place(NamedTuple):
    """Where a message is. Depth 0 of the first strand is the place before every first message."""

    strand: int
    depth: int


class Span(NamedTuple):
    """The part of one strand that lies on a branch."""

    strand: int
    first: int
    last: int


class Strands:
    def __init__(self, workflow: Workflow, rows: Iterable[statements.Row]) -> None:
        self._workflow = workflow
        # By strand, oldest first: the message that it follows.
        self.starts: dict[int, Place | None] = {
            row["id"]: Place(row["parent_id"], row["fork_depth"]) if row["parent_id"] else None
            for row in rows
        }
        self._revisions: dict[int, MessageRevision] = {}
        self._revisions_from = 0  # the least `branch_depth` that has been loaded
        self._newest_revision = 0  # the greatest id that existed when they were loaded

    @classmethod
    def load(cls, workflow: Workflow, newest: int = _ANY_STRAND) -> "Strands":
        """To follow one branch, pass its last strand as `newest`: its other strands are all older."""
        return cls(workflow, statements.named(_STRANDS, [workflow.pk, newest]))

    def parent(self, place: Place) -> Place:
        start = self.starts[place.strand]
        return start if start and start.depth == place.depth - 1 else Place(place.strand, place.depth - 1)

    def siblings(self, place: Place) -> list[Place]:
        """The messages that follow the same one as this, itself included, oldest first. Do not change it."""
        return self._children.get(self.parent(place)) or [place]

    @cached_property
    def _children(self) -> dict[Place, list[Place]]:
        """The children of each message that has more than one."""
        children: dict[Place, list[Place]] = {}
        for strand, start in self.starts.items():
            if start:
                first_child = Place(start.strand, start.depth + 1)
                children.setdefault(start, [first_child]).append(Place(strand, start.depth + 1))
        return children

    def sibling_index(self, place: Place) -> int:
        return bisect_left(self.siblings(place), place)

    def path(self, end: Place, first: int = 1, last: int | None = None) -> list[Span]:
        """The spans on the way to `end`, between two depths, newest first."""
        spans, at = [], end
        while at.depth >= max(first, 1):
            start = self.starts[at.strand] or Place(0, 0)
            span = Span(
                at.strand, max(first, start.depth + 1), at.depth if last is None else min(last, at.depth)
            )
            if span.first <= span.last:
                spans.append(span)
            at = start
        return spans

    def reach(self, tip: Tip) -> dict[int, int]:
        """The last depth of each strand that lies on a branch."""
        return {span.strand: span.last for span in self.path(place_of(tip))}

    def nodes(
        self, end: Place, first: int = 1, last: int | None = None, *, ident: int | None = None
    ) -> list[MessageNode]:
        """The messages on the way to `end`, between two depths, in reading order."""
        sql, wanted = (
            (_NODES_IN_SPAN, []) if ident is None else (f"{_NODES_IN_SPAN} AND n.ident = %s", [ident])
        )
        rows = []
        for spans in batches(self.path(end, first, last), _SPANS_PER_QUERY):
            params = [value for span in spans for value in (*span, *wanted)]
            rows += statements.named(" UNION ALL ".join([sql] * len(spans)), params)
        return [statements.instance(MessageNode, row) for row in sorted(rows, key=lambda row: row["depth"])]

    def revisions(self, tip: Tip, first: int = 1) -> list[MessageRevision]:
        """The branch's revisions that can concern depths from `first` on, newest first.

        They are loaded once for all branches, and again for a tip that may be newer than that.
        """
        if tip.revision_id is None:
            return []
        if first < self._revisions_from or tip.revision_id > self._newest_revision:
            rows = MessageRevision.objects.filter(strand__workflow=self._workflow, branch_depth__gte=first)
            self._revisions, self._revisions_from = rows.in_bulk(), first
            self._newest_revision = max([tip.revision_id, *self._revisions])
        chain: list[MessageRevision] = []
        revision = self._revisions.get(tip.revision_id)
        while revision:
            chain.append(revision)
            # An earlier revision has a smaller id. Checking that keeps a damaged link from looping.
            previous = revision.previous_id or 0
            revision = self._revisions.get(previous) if previous < revision.pk else None
        return chain

    def newest_end(self, place: Place) -> Tip | None:
        """The last checkpoint of the newest branch through `place`."""
        return self.ends.newest(*place)

    @cached_property
    def ends(self) -> Ends:
        return Ends(Reader(self._workflow), self.starts)


def place_of(row: MessageNode | MessageRevision | Tip) -> Place:
    return Place(row.strand_id, row.depth)
