"""Reading a workflow's messages: a page of a branch, the alternatives to a message, the whole tree."""

import re
from collections.abc import Sequence

from chat.messages.message import ident_of, notice
from chat.messages.parts import Part, stored_hash
from chat.models import MessageNode, MessageRevision, Tip
from chat.tree.entries import Alternative, Entry
from chat.tree.indexer import ensure_indexed
from chat.tree.stored import StoredMessages
from chat.tree.strands import Place, Strands, place_of
from checkpoints.store.reader import Reader
from threadfold.errors import BrokenChain, NotFound
from workflows.db import statements
from workflows.db.batches import batches
from workflows.flags import Flag
from workflows.models import Workflow

# A row for each strand. In one query they are sure to include the tip's, even while an agent is writing.
_TIP_AND_STRANDS = f"""
SELECT {statements.columns(Tip, "t")}, s.id, s.parent_id, s.fork_depth FROM chat_tip t, chat_strand s
WHERE t.header_id = %s AND s.workflow_id = %s ORDER BY s.id
"""


class Conversation:
    def __init__(self, workflow: Workflow, flag: Flag = Flag.READ_API) -> None:
        self.workflow = workflow
        self.reader = Reader(workflow, flag)
        self._strands: Strands | None = None
        if workflow.index_stale:
            ensure_indexed(workflow)

    @property
    def strands(self) -> Strands:
        """The strands as they were when a tip was last read, or else when they were first needed."""
        if self._strands is None:
            self._strands = Strands.load(self.workflow)
        return self._strands

    def tip(self, thread_ts: str | None = None) -> Tip | None:
        """The branch that ends at a checkpoint, by default the newest. `None` if there is no checkpoint."""
        header = self.reader.head(thread_ts)
        if header is None:
            return None
        rows = statements.named(_TIP_AND_STRANDS, [header.pk, self.workflow.pk])
        if not rows:
            ensure_indexed(self.workflow)
            rows = statements.named(_TIP_AND_STRANDS, [header.pk, self.workflow.pk])
        if not rows:
            raise header.broken("it was damaged when the message tree was last rebuilt")
        tip = statements.instance(Tip, rows[0])
        tip.header, self._strands = header, Strands(self.workflow, rows)
        return tip

    def page(self, tip: Tip, size: int, before: int | None = None) -> list[Entry]:
        """The newest `size` messages of a branch that come before depth `before`, in reading order."""
        last = tip.depth if before is None else min(before - 1, tip.depth)
        return self.fill(self.select(tip, last - size + 1, last))

    def select(self, tip: Tip, first: int, last: int) -> list[Entry]:
        """A branch's entries between two depths, without their text."""
        nodes = self.strands.nodes(place_of(tip), first, last)
        revisions = self.strands.revisions(tip, first)
        entries = _revised(nodes, revisions)
        next_user = None
        if entries and last < tip.depth:
            next_user = self._first_user_after(tip, last, revisions)
        for entry in reversed(entries):
            entry.next_user = next_user
            if entry.node.role == MessageNode.Role.USER:
                next_user = entry
        return entries

    def _first_user_after(self, tip: Tip, depth: int, revisions: list[MessageRevision]) -> Entry | None:
        for span in reversed(self.strands.path(place_of(tip), depth + 1)):
            users = MessageNode.objects.filter(
                strand=span.strand, depth__range=(span.first, span.last), role=MessageNode.Role.USER
            )
            if node := users.order_by("depth").first():
                return _revised([node], revisions)[0]
        return None

    def find(self, tip: Tip, message_id: str) -> Entry | None:
        """The message with this id on a branch."""
        for node in self.strands.nodes(place_of(tip), ident=ident_of(message_id))[-1:]:
            return self.fill(self.select(tip, node.depth, node.depth))[0]
        return None

    def added_by(self, tip: Tip) -> list[MessageNode]:
        """The messages that a checkpoint added. If only some are new to the tree, it gives those."""
        added = self.strands.nodes(place_of(tip), tip.depth - tip.added + 1)
        return [node for node in added if node.header_id == tip.pk] or added

    def alternatives(self, thread_ts: str, message_id: str | None, size: int) -> list[Alternative]:
        """The other messages that follow the same one, each with its newest continuation."""
        tip = self.tip(thread_ts)
        assert tip
        if message_id:
            nodes = self.strands.nodes(place_of(tip), ident=ident_of(message_id))
            if not nodes:
                raise NotFound(f"Checkpoint {thread_ts} has no message {message_id}.")
        else:
            nodes = self.added_by(tip)
        found = []
        for place in self.strands.siblings(place_of(nodes[0])) if nodes else ():
            if place != place_of(nodes[0]) and (end := self.strands.newest_end(place)):
                last = place.depth + size - 1
                found.append(
                    Alternative(end.header.thread_ts, self.select(end, place.depth, last), end.depth > last)
                )
        self.fill([entry for alternative in found for entry in alternative.entries])
        return found

    def everything(self) -> list[Entry]:
        """Every message of every branch, once, without text. Parents are first.

        Of a rewritten message this gives the last text on any branch. `versions` gives each branch's.
        """
        self._strands = None
        revisions = list(MessageRevision.objects.filter(strand__workflow=self.workflow).order_by("-pk"))
        return _revised(
            list(MessageNode.objects.filter(strand__workflow=self.workflow).order_by("strand_id", "depth")),
            revisions,
        )

    def has(self, message_id: str) -> bool:
        return MessageNode.objects.filter(strand__workflow=self.workflow, ident=ident_of(message_id)).exists()

    def goes_on(self, tip: Tip) -> bool:
        """Whether any message follows the branch's last one."""
        return MessageNode.objects.filter(strand=tip.strand_id, depth=tip.depth + 1).exists()

    def total_tokens(self, tip: Tip) -> int:
        """The sum of `usage.total_tokens` over a branch's replies."""
        reach = self.strands.reach(tip)
        nodes = MessageNode.objects.filter(strand__workflow=self.workflow, tokens__gt=0)
        tokens = {
            Place(strand, depth): count
            for strand, depth, count in nodes.values_list("strand", "depth", "tokens")
        }
        rewrites = (each for each in reversed(self.strands.revisions(tip)) if not each.asks)
        tokens.update((place_of(each), each.tokens) for each in rewrites)
        return sum(count for place, count in tokens.items() if place.depth <= reach.get(place.strand, 0))

    def attachment(self, key: str, name: str) -> Part:
        """The part with this `stored_hash`, in any text that the message with this key has had."""
        keys = [int(key, 16)] if re.fullmatch("[0-7][0-9a-f]{15}", key) else []
        for node in MessageNode.objects.filter(strand__workflow=self.workflow, key__in=keys):
            rewrites = MessageRevision.objects.filter(strand=node.strand_id, depth=node.depth, asks=False)
            for rewrite in (None, *rewrites.order_by("-pk")):
                [entry] = self.fill([Entry(node, rewrite)])
                for part in entry.message.parts:
                    if stored_hash(part) == name:
                        return part
        raise NotFound("This workflow has no such attachment.")

    def fork_thread_ts(self, entry: Entry) -> str:
        """The last checkpoint of the newest branch that shows this entry."""
        if entry.shown_at:
            return entry.shown_at
        end = self.strands.newest_end(entry.place)
        return end.header.thread_ts if end else entry.thread_ts

    def fill(self, entries: list[Entry]) -> list[Entry]:
        """Read the entries' messages, and the answers to those that are questions."""
        self._fill(entries)
        answers = [entry.next_user for entry in entries if entry.question and entry.next_user]
        self._fill([answer for answer in answers if not answer.thread_ts])
        return entries

    def fill_readable(self, entries: list[Entry]) -> list[Entry]:
        """Like `fill`, but a damaged message becomes a notice, so that the others can still be shown."""
        try:
            self.fill(entries)
        except BrokenChain as error:
            if len(entries) == 1:
                entries[0].message = notice(str(error))
            else:
                self.fill_readable(entries[: len(entries) // 2])
                self.fill_readable(entries[len(entries) // 2 :])
        return entries

    def _fill(self, entries: Sequence[Entry]) -> None:
        for batch in batches(entries, 1000):
            pointers = [
                each for entry in batch for each in (entry.rewrite or entry.node, entry.asked) if each
            ]
            named = {pk for entry in batch for pk in (entry.node.header_id, entry.node.resume_id) if pk}
            stored = StoredMessages(self.reader, pointers, named)
            for entry in batch:
                entry.message = stored.message(entry.rewrite or entry.node)
                entry.result = stored.message(entry.asked) if entry.asked else None
                asker = entry.result or (entry.message if entry.message.tool_info else None)
                entry.question = asker.question if asker else None
                holder = stored.header(entry.node.header_id)
                entry.workflow_id, entry.thread_ts = self.workflow.pk, holder.thread_ts
                # If the header to resume from is lost, its child still knows the name.
                resume = stored.headers.get(entry.node.resume_id or 0)
                entry.parent_ts = resume.thread_ts if resume else holder.parent_ts
                entry.alternatives = len(self.strands.siblings(entry.place)) - 1


def _revised(nodes: list[MessageNode], revisions: list[MessageRevision]) -> list[Entry]:
    """Entries for `nodes`, each with the first of `revisions` of each kind that concerns it."""
    if not revisions:
        return [Entry(node) for node in nodes]
    newest = {(place_of(each), each.asks): each for each in reversed(revisions)}
    return [
        Entry(node, newest.get((place_of(node), False)), newest.get((place_of(node), True))) for node in nodes
    ]
