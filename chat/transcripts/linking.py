"""Turning the ids by which a file's messages name their parents into a tree."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from chat.messages.loose import text_of
from chat.transcripts.transcript import Note
from threadfold.errors import Invalid

PREVIOUS = object()  # as a parent: the node before this one


class Node(NamedTuple):
    """A message as a format's module gives it."""

    message: dict[str, Any] | None  # in OpenAI's format. `None` is a node that only holds the tree together.
    id: Any = None
    parent: Any = PREVIOUS
    rank: float | None = None  # a lower one is an older sibling; by default its index
    original: dict[str, Any] | None = None  # what a later import knows it by, if not `message`


def id_text(value: Any) -> str | None:
    """Data frames write the id 7 as `7.0` in a column that has gaps."""
    return text_of(int(value) if isinstance(value, float) and value.is_integer() else value)


def as_id(value: Any, what: str) -> str | None:
    if isinstance(value, bool) or (value not in (None, "") and id_text(value) is None):
        raise Invalid(f"{what} must be text or a whole number.")
    return id_text(value)


class Tree:
    """The nodes that have a message, by their index among all nodes."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.notes: list[Note] = []
        self.parents: dict[int, int | None] = {}  # parents first, and older siblings first
        self._index_of = _index(nodes) if any(node.parent is not PREVIOUS for node in nodes) else {}
        self._nearest: dict[int | None, int | None] = {None: None}  # itself, or an ancestor with a message
        given = [self._parent(node, index) for index, node in enumerate(nodes)]
        for index in _order(nodes, given):
            if nodes[index].message is None:
                self._nearest[index] = self._nearest[given[index]]
            else:
                self._nearest[index], self.parents[index] = index, self._nearest[given[index]]

    def leaf_from(self, node_id: Any) -> int | None:
        """The end of the newest branch through a node."""
        node_id = as_id(node_id, "The id of the open branch")
        if node_id and node_id not in self._index_of:
            self.notes.append(Note("The branch that was open is not in the file, so the last one is shown."))
        leaf = self._nearest[self._index_of.get(node_id)]
        newest_child = {parent: index for index, parent in self.parents.items() if parent is not None}
        while leaf is not None and leaf in newest_child:
            leaf = newest_child[leaf]
        return leaf

    def _parent(self, node: Node, index: int) -> int | None:
        if node.parent is PREVIOUS:
            return index - 1 if index else None
        parent_id = as_id(node.parent, f"The id of the message before message {index + 1}")
        if parent_id and parent_id not in self._index_of:
            what = "A message follows one that is not in the file, so it was kept as another beginning."
            self.notes.append(Note(what, f"message {index + 1}"))
        return self._index_of.get(parent_id)


def _index(nodes: Sequence[Node]) -> dict[str | None, int]:
    index_of: dict[str | None, int] = {}
    for index, node in enumerate(nodes):
        node_id = as_id(node.id, f"The id of message {index + 1}")
        if node_id and index_of.setdefault(node_id, index) != index:
            raise Invalid(f"Messages {index_of[node_id] + 1} and {index + 1} have the same id.")
    return index_of


def _order(nodes: Sequence[Node], parents: list[int | None]) -> list[int]:
    children = defaultdict(list)
    for index, (node, parent) in enumerate(zip(nodes, parents, strict=True)):
        children[parent].append((index if node.rank is None else node.rank, index))
    order, ready = [], sorted(children[None])
    while ready:
        order.append(heapq.heappop(ready)[1])
        for child in children[order[-1]]:
            heapq.heappush(ready, child)
    if stranded := set(range(len(parents))) - set(order):
        raise Invalid(f"Message {min(stranded) + 1} and those that it follows form a cycle.")
    return order
