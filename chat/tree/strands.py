"""The shape of a workflow's message tree, worked out from its strands."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple

from django.db.models import OuterRef, Q, Subquery

from chat.models import MessageNode, MessageRevision, Strand, Tip
from workflows.db.batches import batches


class Place(NamedTuple):
    """Where a message is. Depth 0 of the first strand is the place before every first message."""

    strand: int
    depth: int


class Strands:
    def __init__(self, workflow_id: int) -> None:
        self._rows = Strand.objects.filter(workflow=workflow_id)
        self._starts: dict[int, Place | None] = {}
        self._forks: dict[Place, list[int]] = defaultdict(list)
        for pk, parent, depth in self._rows.order_by("pk").values_list("pk", "parent", "fork_depth"):
            self._starts[pk] = Place(parent, depth) if parent else None
            if parent:
                self._forks[Place(parent, depth)].append(pk)

    def parent(self, place: Place) -> Place:
        start = self._starts[place.strand]
        return start if start and start.depth == place.depth - 1 else Place(place.strand, place.depth - 1)

    def siblings(self, place: Place) -> list[Place]:
        """The messages that follow the same one as this, itself included, oldest first."""
        parent = self.parent(place)
        return [Place(strand, place.depth) for strand in (parent.strand, *self._forks.get(parent, ()))]

    def path(self, end: Place, first: int = 1, last: int | None = None) -> list[tuple[int, int, int]]:
        """The strand, first depth and last depth of each run on the way to `end`, newest first."""
        runs, at = [], end
        while at.depth >= max(first, 1):
            start = self._starts[at.strand] or Place(0, 0)
            low, high = max(first, start.depth + 1), at.depth if last is None else min(last, at.depth)
            if low <= high:
                runs.append((at.strand, low, high))
            at = start
        return runs

    def reach(self, tip: Tip) -> dict[int, int]:
        """The last depth of each strand that lies on a branch."""
        return {strand: high for strand, _, high in self.path(place_of(tip))}

    def nodes(self, end: Place, first: int = 1, last: int | None = None, **only: object) -> list[MessageNode]:
        """The messages on the way to `end`, between two depths, in reading order."""
        found: list[MessageNode] = []
        for runs in batches(self.path(end, first, last), 100):
            ranges = (Q(strand=strand, depth__range=(low, high)) for strand, low, high in runs)
            found += MessageNode.objects.filter(reduce(or_, ranges), **only)
        return sorted(found, key=lambda node: node.depth)

    def revisions(self, tip: Tip, first: int = 1) -> list[MessageRevision]:
        """The branch's revisions that can concern depths from `first` on, newest first."""
        if tip.revision_id is None:
            return []
        rows = MessageRevision.objects.filter(strand__in=self._rows, branch_depth__gte=first).in_bulk()
        chain, pk = [], tip.revision_id
        while revision := rows.pop(pk, None):
            chain.append(revision)
            pk = revision.previous_id or 0
        return chain

    def newest_end(self, place: Place) -> Tip | None:
        """The last checkpoint of the newest branch through `place`."""
        ends = [self._own_ends.get(place.strand)]
        ends += [end for depth, end in self._fork_ends[place.strand] if depth >= place.depth]
        return _newest(ends)

    @cached_property
    def _own_ends(self) -> dict[int, Tip]:
        deepest = Tip.objects.filter(strand=OuterRef(OuterRef("pk"))).order_by("-depth").values("depth")[:1]
        last = Tip.objects.filter(strand=OuterRef("pk"), depth=Subquery(deepest)).order_by(
            "-header__thread_ts"
        )
        ids = self._rows.annotate(last=Subquery(last.values("pk")[:1])).values_list("last", flat=True)
        tips = Tip.objects.select_related("header").defer("header__body", "header__channel_keys")
        return {tip.strand_id: tip for tip in tips.in_bulk([pk for pk in ids if pk]).values()}

    @cached_property
    def _fork_ends(self) -> dict[int, list[tuple[int, Tip | None]]]:
        """For each strand, the depth of each fork from it and the newest end beyond that fork."""
        ends: dict[int, list[tuple[int, Tip | None]]] = defaultdict(list)
        for strand, start in reversed(self._starts.items()):  # a strand is newer than its parent
            if start:
                newest = _newest([self._own_ends.get(strand), *(end for _, end in ends[strand])])
                ends[start.strand].append((start.depth, newest))
        return ends


def place_of(row: MessageNode | MessageRevision | Tip) -> Place:
    return Place(row.strand_id, row.depth)


def _newest(tips: Iterable[Tip | None]) -> Tip | None:
    return max(filter(None, tips), key=lambda tip: tip.header.thread_ts, default=None)
