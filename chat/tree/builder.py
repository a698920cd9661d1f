"""Growing one branch of the message tree: placing each message that arrives."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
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

_Role = MessageNode.Role
_ROLES = {"user": int(_Role.USER), "agent": int(_Role.AGENT)}
_INSERT_NODES = """
INSERT INTO chat_messagenode
    (strand_id, depth, header_id, write_id, position, resume_id, key, ident, digest, role)
VALUES {rows}
"""
_TRY_NODE = _INSERT_NODES + "ON CONFLICT DO NOTHING RETURNING depth"
_INSERT_TIP = (
    "INSERT INTO chat_tip (header_id, strand_id, depth, added, revision_id, resume_id, asking) VALUES {rows}"
)


class _Entry(NamedTuple):
    strand: int
    key: int = 0
    ident: int = 0
    digest: int = 0  # as revised on this branch
    role: int = int(_Role.OTHER)


@dataclass
class Branch:
    """The branch that ends at one checkpoint. `grow` turns it into that of a child."""

    workflow_id: int
    entries: list[_Entry]  # by depth; the first stands for the place before all messages
    depths: dict[int, int] = field(default_factory=dict)  # by ident
    revision_id: int | None = None
    resume_id: int | None = None
    asking: bool = False
    leaf_at: int | None = None  # the last write after which nothing followed this branch

    @classmethod
    def empty(cls, workflow_id: int) -> "Branch":
        first, _ = Strand.objects.get_or_create(workflow_id=workflow_id, parent=None, fork_depth=0)
        return cls(workflow_id, [_Entry(first.pk)])

    @classmethod
    def load(cls, workflow_id: int, tip: Tip) -> "Branch":
        branch, strands = cls.empty(workflow_id), Strands(workflow_id)
        branch.revision_id, branch.resume_id, branch.asking = tip.revision_id, tip.resume_id, tip.asking
        revised = {place_of(each): each.digest for each in reversed(strands.revisions(tip)) if not each.asks}
        for node in strands.nodes(place_of(tip)):
            branch.push(
                _Entry(
                    node.strand_id, node.key, node.ident, revised.get(place_of(node), node.digest), node.role
                )
            )
        return branch

    @property
    def depth(self) -> int:
        return len(self.entries) - 1

    def unseen(self, arrivals: list[Arrival]) -> Iterator[Arrival]:
        """Of a whole list with none before it to compare with, pass over what is known only by its words.

        That is a message without an id, or one that came without and has been given one since.
        """
        every = Counter(entry.digest for entry in self.entries)
        pairs = pairwise(self.entries)
        nameless = Counter(
            entry.digest for last, entry in pairs if entry.ident == _made_ident(last, entry.digest)
        )
        for arrival in arrivals:
            message = arrival.message
            known = nameless if message.id else every
            if known[message.digest] > 0 and not (message.id and ident_of(message.id) in self.depths):
                known[message.digest] -= 1
            else:
                yield arrival

    def grow(self, header_id: int, arrivals: list[Arrival], serial: int | None, *, resumable: bool) -> None:
        """Store the checkpoint's messages and its tip. `parent_ts` passes over one that is not `resumable`.

        `serial` counts the workflow's writes. It shows whether another may have taken the next place.
        """
        self._header_id, self._added = header_id, 0
        free = serial is not None and serial - 1 == self.leaf_at
        self._unsaved: list[tuple[Any, ...]] | None = [] if free else None
        for arrival in arrivals:
            self._place(arrival)
        self.leaf_at = None if self._unsaved is None else serial
        self._save_nodes()
        if resumable or self.resume_id is None:
            self.resume_id = header_id
        tip = (
            header_id,
            self.entries[-1].strand,
            self.depth,
            self._added,
            self.revision_id,
            self.resume_id,
            self.asking,
        )
        statements.insert_later(_INSERT_TIP, [tip])

    def _place(self, arrival: Arrival) -> None:
        message = arrival.message
        if message.name == questions.TOOL_NAME and message.question and self._fold_question(arrival):
            return
        depth = self.depths.get(ident_of(message.id)) if message.id else self._depth_of(arrival.rewrites)
        if depth is None:
            self._append(arrival)
        elif self.entries[depth].digest == message.digest:
            pass
        elif depth == self.depth and self.entries[depth].role == _Role.USER:
            self._save_nodes()
            del self.depths[self.entries.pop().ident]
            self._added = max(self._added - 1, 0)
            self._append(arrival)
        else:
            self._revise(depth, arrival)

    def _depth_of(self, digest: int | None) -> int | None:
        if digest is None:
            return None
        return next((d for d in range(self.depth, 0, -1) if self.entries[d].digest == digest), None)

    def _fold_question(self, arrival: Arrival) -> bool:
        """The tool's result is no message of its own. It makes a question of the message that called it."""
        if self.revision_id and self._is_folded(arrival):
            return True
        caller = next((d for d in range(self.depth, 0, -1) if self.entries[d].role != _Role.OTHER), 0)
        if self.asking or self.entries[caller].role != _Role.AGENT:
            return False
        self._revise(caller, arrival, asks=True)
        self.asking = True
        return True

    def _is_folded(self, arrival: Arrival) -> bool:
        """Whether this result is already on the branch, and has come again with a snapshot."""
        asked = MessageRevision.objects.filter(
            strand__workflow=self.workflow_id, digest=_result_digest(arrival.message)
        )
        if not asked.exists():
            return False
        chain = Strands(self.workflow_id).revisions(Tip(revision_id=self.revision_id))
        return any(each.asks and each.digest == _result_digest(arrival.message) for each in chain)

    def _append(self, arrival: Arrival) -> None:
        message, last = arrival.message, self.entries[-1]
        ident = ident_of(message.id) if message.id else _made_ident(last, message.digest)
        key = hash64(pack([last.key, ident, message.digest]))
        entry = _Entry(last.strand, key, ident, message.digest, _ROLES.get(message.type, int(_Role.OTHER)))
        row = (
            self.depth + 1,
            self._header_id,
            arrival.write_id,
            arrival.position,
            self.resume_id,
            *entry[1:],
        )
        twin = None
        if self._unsaved is not None:  # it follows a new message, so its place is free
            self._unsaved.append((entry.strand, *row))
        elif statements.insert(_TRY_NODE, [(entry.strand, *row)]):
            self._unsaved = []
        elif twin := self._twin(entry):
            entry = entry._replace(strand=twin.strand_id, key=twin.key)
        else:
            strand = Strand.objects.create(
                workflow_id=self.workflow_id, parent_id=last.strand, fork_depth=self.depth
            )
            entry = entry._replace(strand=strand.pk)
            self._unsaved = [(entry.strand, *row)]
        self.push(entry)
        self._added += 1
        if twin and twin.digest != entry.digest:
            self._revise(self.depth, arrival)
        if entry.role == _Role.USER:
            self.asking = False
        elif message.tool_info and message.question:
            self.asking = True

    def _twin(self, entry: _Entry) -> MessageNode | None:
        """The same message after the same one, as it first was or as it was rewritten."""
        strands = Strand.objects.filter(Q(pk=entry.strand) | Q(parent=entry.strand, fork_depth=self.depth))
        candidates = MessageNode.objects.filter(
            strand__in=strands.filter(workflow=self.workflow_id), depth=self.depth + 1, ident=entry.ident
        )
        for node in sorted(candidates, key=lambda node: node.digest != entry.digest):
            rewrites = MessageRevision.objects.filter(
                strand=node.strand_id, depth=node.depth, digest=entry.digest
            )
            if node.digest == entry.digest or rewrites.exists():
                return node
        return None

    def _revise(self, depth: int, arrival: Arrival, *, asks: bool = False) -> None:
        self.revision_id = MessageRevision.objects.create(
            strand_id=self.entries[depth].strand,
            depth=depth,
            header_id=self._header_id,
            write_id=arrival.write_id,
            position=arrival.position,
            digest=_result_digest(arrival.message) if asks else arrival.message.digest,
            previous_id=self.revision_id,
            branch_depth=self.depth,
            asks=asks,
        ).pk
        if not asks:
            self.entries[depth] = self.entries[depth]._replace(digest=arrival.message.digest)

    def push(self, entry: _Entry) -> None:
        self.entries.append(entry)
        self.depths[entry.ident] = self.depth

    def _save_nodes(self) -> None:
        statements.insert_later(_INSERT_NODES, self._unsaved or [])
        self._unsaved = None


def _made_ident(last: _Entry, digest: int) -> int:
    return hash64(pack([last.key, digest]))


def _result_digest(result: Message) -> int:
    return hash64(pack([ident_of(result.id or ""), result.digest]))
