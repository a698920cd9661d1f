"""Growing one branch of the message tree: placing each message that arrives."""

from collections import Counter
from itertools import pairwise
from typing import Any, NamedTuple

from django.db.models import Q

from chat.messages import questions
from chat.messages.message import Message, ident_of
from chat.models import MessageNode, MessageRevision, Strand, Tip
from chat.tree.diff import Arrival
from chat.tree.strands import Strands, place_of
from threadfold.values import hash64, pack
from workflows.db import statements
from workflows.models import Workflow

_USER, _AGENT, _OTHER = (int(MessageNode.Role[name]) for name in ("USER", "AGENT", "OTHER"))
_ROLES = {"user": _USER, "agent": _AGENT}


class _Node(NamedTuple):
    """What placing later messages needs to know of a `MessageNode`."""

    strand_id: int
    key: int = 0
    ident: int = 0
    digest: int = 0  # of its newest text on this branch
    role: int = _OTHER


class Branch:
    """The branch that ends at one checkpoint. `grow` turns it into that of a child."""

    def __init__(self, workflow: Workflow, tip: Tip | None = None) -> None:
        """Without a tip, it is the empty branch before all messages."""
        self._workflow = workflow
        first, _ = Strand.objects.get_or_create(workflow=workflow, parent=None, fork_depth=0)
        self._nodes = [_Node(first.pk)]  # by depth; the first stands for the place before all messages
        self._depths: dict[int, int] = {}  # by ident
        self._revision_id = tip.revision_id if tip else None
        self._resume_id = tip.resume_id if tip else None
        self.asking = tip.asking if tip else False

        # A node is inserted at once, to learn whether another branch has taken its place. But while this
        # branch is known to end in a leaf, its nodes wait in `_unsaved` and go with the checkpoint's other
        # rows. `_leaf_at` is the workflow's write after which that was last known. Without the two, a
        # replay of short conversations through `create_agent` on PostgreSQL takes 7% longer.
        self._leaf_at: int | None = None
        self._unsaved: list[dict[str, Any]] | None = None

        self._header_id = 0  # of the checkpoint that is being added
        self._added = 0  # how many of the last nodes that checkpoint added
        if tip:
            self._load(tip)

    def _load(self, tip: Tip) -> None:
        strands = Strands.load(self._workflow, tip.strand_id)
        rewritten = {
            place_of(each): each.digest for each in reversed(strands.revisions(tip)) if not each.asks
        }
        for node in strands.nodes(place_of(tip)):
            digest = rewritten.get(place_of(node), node.digest)
            self._push(_Node(node.strand_id, node.key, node.ident, digest, node.role))

    @property
    def depth(self) -> int:
        return len(self._nodes) - 1

    @property
    def first_digest(self) -> int | None:
        return self._nodes[1].digest if self.depth else None

    def has_id(self, message_id: str) -> bool:
        return ident_of(message_id) in self._depths

    def without_known(self, whole_list: list[Arrival]) -> list[Arrival]:
        """Drop the messages that the branch has, though not under their ids.

        This is for a whole list with no earlier one to compare it with, such as a snapshot. A message in
        it may have no id, or may have been given one since it was placed.
        """
        by_digest = {arrival.message.digest: arrival.message for arrival in whole_list}
        named = {ident_of(arrival.message.id) for arrival in whole_list if arrival.message.id}
        unclaimed = [(parent, node) for parent, node in pairwise(self._nodes) if node.ident not in named]
        placed = Counter(node.digest for _, node in unclaimed)
        placed_under_made_id = Counter(
            node.digest
            for parent, node in unclaimed
            if node.digest in by_digest and node.ident in _made_idents(parent, by_digest[node.digest])
        )
        unknown = []
        for arrival in whole_list:
            message = arrival.message
            known = placed_under_made_id if message.id else placed
            found_by_id = message.id and not arrival.shares_id and self.has_id(message.id)
            if known[message.digest] > 0 and not found_by_id:
                known[message.digest] -= 1
            else:
                unknown.append(arrival)
        return unknown

    def grow(
        self, header_id: int, arrivals: list[Arrival], write_count: int | None, *, resumable: bool
    ) -> None:
        """Store the checkpoint's messages and its tip. `parent_ts` passes over one that is not `resumable`.

        `write_count` is the workflow's. It shows whether anyone else has written since this branch grew.
        """
        self._header_id, self._added = header_id, 0
        still_a_leaf = write_count is not None and write_count - 1 == self._leaf_at
        self._unsaved = [] if still_a_leaf else None
        echoing = False
        for arrival in arrivals:
            echoing = arrival.shares_id and self._is_echo(arrival.message, echoing)
            if not echoing:
                self._place(arrival)
        self._leaf_at = None if self._unsaved is None else write_count
        self._save_nodes()
        if resumable or self._resume_id is None:
            self._resume_id = header_id
        tip = {
            "header_id": header_id,
            "strand_id": self._nodes[-1].strand_id,
            "depth": self.depth,
            "added": self._added,
            "revision_id": self._revision_id,
            "resume_id": self._resume_id,
            "asking": self.asking,
        }
        statements.insert_rows_later(Tip, [tip])

    def _is_echo(self, message: Message, follows_an_echo: bool) -> bool:
        """Whether this is an earlier message that was appended again, id and all.

        With `operator.add`, that is what a node or a subgraph does when it returns the list it was given.
        A model that repeats its id and its words has still replied again, if it was its turn.
        """
        depth = self._depths.get(ident_of(message.id or ""))
        if depth is None or self._nodes[depth].digest != message.digest:
            return follows_an_echo and any(node.digest == message.digest for node in self._nodes)
        return follows_an_echo or message.type != "agent" or self._nodes[-1].role == _AGENT

    def _place(self, arrival: Arrival) -> None:
        message = arrival.message
        if message.name == questions.TOOL_NAME and message.question and self._attach_question(arrival):
            return
        depth = self._depth_of(arrival)
        if depth is None:
            self._append(arrival)
        elif self._nodes[depth].digest == message.digest:
            pass
        elif depth == self.depth and self._nodes[depth].role == _USER:  # an edit, and so an alternative
            self._save_nodes()
            self._depths.pop(self._nodes.pop().ident, None)
            self._added = max(self._added - 1, 0)
            self._append(arrival)
        else:
            self._revise(depth, arrival)

    def _depth_of(self, arrival: Arrival) -> int | None:
        """Where the branch has this message, or an earlier text of it."""
        if arrival.shares_id:
            return None
        message_id = arrival.message.id
        by_id = self._depths.get(ident_of(message_id)) if message_id else None
        if arrival.rewrites is None or (by_id and self._nodes[by_id].digest == arrival.rewrites):
            return by_id
        newest_first = range(self.depth, 0, -1)
        return next((depth for depth in newest_first if self._nodes[depth].digest == arrival.rewrites), by_id)

    def _attach_question(self, arrival: Arrival) -> bool:
        """The clarification tool's result is no message of its own: it makes a question of its caller."""
        if self._revision_id and self._has_result(arrival.message):
            return True
        caller = next((depth for depth in range(self.depth, 0, -1) if self._nodes[depth].role != _OTHER), 0)
        if self.asking or self._nodes[caller].role != _AGENT:
            return False
        self._revise(caller, arrival, asks=True)
        self.asking = True
        return True

    def _has_result(self, result: Message) -> bool:
        """Whether this result is already on the branch, and has come again with a snapshot."""
        digest = _result_digest(result)
        if not MessageRevision.objects.filter(strand__workflow=self._workflow, digest=digest).exists():
            return False
        chain = Strands.load(self._workflow).revisions(Tip(revision_id=self._revision_id))
        return any(each.asks and each.digest == digest for each in chain)

    def _append(self, arrival: Arrival) -> None:
        message, parent = arrival.message, self._nodes[-1]
        own_ident = ident_of(message.id) if message.id and not arrival.shares_id else None
        ident = _made_ident(parent, message.key_digest) if own_ident is None else own_ident
        key = hash64(pack([parent.key, ident, message.key_digest]))
        node = _Node(parent.strand_id, key, ident, message.digest, _ROLES.get(message.type, _OTHER))
        if self._unsaved is not None:
            self._unsaved.append(self._row(node, arrival))
            self._push(node)
        elif statements.insert_rows(
            MessageNode, [self._row(node, arrival)], "ON CONFLICT DO NOTHING RETURNING depth"
        ):
            self._unsaved = []
            self._push(node)
        else:
            self._join_or_fork(node, arrival, made_id=own_ident is None)
        self._added += 1
        if node.role == _USER:
            self.asking = False
        elif message.tool_info and message.question:
            self.asking = True

    def _join_or_fork(self, node: _Node, arrival: Arrival, *, made_id: bool) -> None:
        """The next place is taken. Share that node if it is the same message, or else start a strand."""
        message, parent = arrival.message, self._nodes[-1]
        siblings = self._children(_made_idents(parent, message) if made_id else [node.ident])
        if twin := _twin(siblings, message):
            self._push(node._replace(strand_id=twin.strand_id, key=twin.key, ident=twin.ident))
            if twin.digest != message.digest:
                self._revise(self.depth, arrival)
            return
        if any(sibling.key == node.key for sibling in siblings):  # the same words, with another image
            node = node._replace(
                key=hash64(pack([node.key, message.digest])),
                ident=_made_idents(parent, message)[-1] if made_id else node.ident,
            )
        strand = Strand.objects.create(
            workflow=self._workflow, parent_id=parent.strand_id, fork_depth=self.depth
        )
        node = node._replace(strand_id=strand.pk)
        self._unsaved = [self._row(node, arrival)]
        self._push(node)

    def _children(self, idents: list[int]) -> list[MessageNode]:
        """The messages with one of these idents that follow the branch's last."""
        strand = self._nodes[-1].strand_id
        strands = Strand.objects.filter(
            Q(pk=strand) | Q(parent=strand, fork_depth=self.depth), workflow=self._workflow
        )
        return list(MessageNode.objects.filter(strand__in=strands, depth=self.depth + 1, ident__in=idents))

    def _row(self, node: _Node, arrival: Arrival) -> dict[str, Any]:
        return {**node._asdict(), **self._pointer(self.depth + 1, arrival), "resume_id": self._resume_id}

    def _pointer(self, depth: int, arrival: Arrival) -> dict[str, Any]:
        return {
            "depth": depth,
            "header_id": self._header_id,
            "write_id": arrival.write_id,
            "position": arrival.position,
            "tokens": arrival.message.tokens,
        }

    def _revise(self, depth: int, arrival: Arrival, *, asks: bool = False) -> None:
        self._revision_id = MessageRevision.objects.create(
            **self._pointer(depth, arrival),
            strand_id=self._nodes[depth].strand_id,
            digest=_result_digest(arrival.message) if asks else arrival.message.digest,
            previous_id=self._revision_id,
            branch_depth=self.depth,
            asks=asks,
        ).pk
        if not asks:
            self._nodes[depth] = self._nodes[depth]._replace(digest=arrival.message.digest)

    def _push(self, node: _Node) -> None:
        self._nodes.append(node)
        self._depths[node.ident] = self.depth

    def _save_nodes(self) -> None:
        if self._unsaved:
            statements.insert_rows_later(MessageNode, self._unsaved)
        self._unsaved = None


def _twin(siblings: list[MessageNode], message: Message) -> MessageNode | None:
    """The sibling that is this message, as it first was or as some branch rewrote it."""
    for node in siblings:
        if node.digest == message.digest:
            return node
    rewrites = MessageRevision.objects.filter(
        strand__in=[node.strand_id for node in siblings], digest=message.digest
    )
    rewritten = {place_of(revision) for revision in rewrites}
    return next((node for node in siblings if place_of(node) in rewritten), None)


def _made_ident(parent: _Node, digest: int) -> int:
    return hash64(pack([parent.key, digest]))


def _made_idents(parent: _Node, message: Message) -> list[int]:
    """The ident for a message without an id, and a second in case a sibling with its words has the first."""
    usual = _made_ident(parent, message.key_digest)
    return [usual, hash64(pack([usual, message.digest]))]


def _result_digest(result: Message) -> int:
    return hash64(pack([ident_of(result.id or ""), result.digest]))
