"""Reading a workflow's messages: a page of a branch, the alternatives to a message, the whole tree."""

from collections.abc import Iterable, Sequence
from typing import Any

from langgraph.checkpoint.serde.types import INTERRUPT

from chat.messages.message import Message, ident_of, read_item, read_write
from chat.models import MessageNode, MessageRevision, Tip
from chat.tree.entries import NOT_A_MESSAGE, Alternative, Entry
from chat.tree.indexer import reindex
from chat.tree.strands import Strands, place_of
from checkpoints.encoding.json import plain_item
from checkpoints.errors import BrokenChain, NotFound
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from workflows.db.batches import batches
from workflows.flags import Flag
from workflows.models import Workflow

_Pointer = MessageNode | MessageRevision


class Conversation:
    def __init__(self, workflow: Workflow, flag: Flag = Flag.READ_API) -> None:
        self.workflow = workflow
        self.reader = Reader(workflow, flag)
        self._strands: Strands | None = None
        if workflow.index_stale:
            reindex(workflow)

    @property
    def strands(self) -> Strands:
        """Loaded after the tip, so that it holds the tip's strand even while an agent is writing."""
        if self._strands is None:
            self._strands = Strands(self.workflow.pk)
        return self._strands

    def tip(self, thread_ts: str | None = None) -> Tip | None:
        """The branch that ends at a checkpoint, by default the newest. `None` if there is no checkpoint."""
        header = self.reader.head(thread_ts)
        if header is None:
            return None
        tip = Tip.objects.filter(pk=header.pk).first()
        if tip is None:
            self.workflow.refresh_from_db()
            if self.workflow.index_stale or not self.workflow.strands.exists():
                reindex(self.workflow)
            tip = Tip.objects.filter(pk=header.pk).first()
        if tip is None:
            raise header.broken("it was damaged when the message tree was last rebuilt")
        tip.header, self._strands = header, None
        return tip

    def page(self, tip: Tip, size: int, before: int | None = None) -> list[Entry]:
        """The newest `size` messages of a branch that lie above depth `before`, in reading order."""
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
        for strand, low, high in reversed(self.strands.path(place_of(tip), depth + 1)):
            users = MessageNode.objects.filter(
                strand=strand, depth__range=(low, high), role=MessageNode.Role.USER
            )
            if node := users.order_by("depth").first():
                return _revised([node], revisions)[0]
        return None

    def find(self, tip: Tip, message_id: str) -> Entry | None:
        """The message with this id on a branch."""
        for node in self.strands.nodes(place_of(tip), ident=ident_of(message_id))[-1:]:
            return self.fill(self.select(tip, node.depth, node.depth))[0]
        return None

    def alternatives(self, thread_ts: str, message_id: str | None, size: int) -> list[Alternative]:
        """The other messages that follow the same one, each with its newest continuation."""
        tip = self.tip(thread_ts)
        assert tip
        if message_id:
            nodes = self.strands.nodes(place_of(tip), ident=ident_of(message_id))
            if not nodes:
                raise NotFound(f"Checkpoint {thread_ts} has no message {message_id}.")
        else:
            added = self.strands.nodes(place_of(tip), tip.depth - tip.added + 1)
            nodes = [node for node in added if node.header_id == tip.pk] or added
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
        """Every message of every branch, once, without text. Parents are first; the last rewrite counts."""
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

    def fork_thread_ts(self, entry: Entry) -> str:
        end = self.strands.newest_end(entry.place)
        return end.header.thread_ts if end else entry.thread_ts

    def interrupts(self, header: CheckpointHeader) -> list[dict[str, Any]]:
        """The interrupts at which a checkpoint's tasks are still waiting."""
        writes = self.reader.writes([header])[header.pk]
        finished = {write.task_id for write in writes if write.idx >= 0}
        found = []
        for write in writes:
            if write.channel == INTERRUPT and write.task_id not in finished:
                data = plain_item(write.item)
                found += data if isinstance(data, list) else [data]
        return [
            {"id": each.get("id"), "value": each["value"]}
            if isinstance(each, dict) and "value" in each
            else {"id": None, "value": each}
            for each in found
        ]

    def fill(self, entries: list[Entry]) -> list[Entry]:
        self._fill(entries)
        answers = [entry.next_user for entry in entries if entry.question and entry.next_user]
        self._fill([answer for answer in answers if not answer.thread_ts])
        return entries

    def fill_readable(self, entries: list[Entry]) -> list[Entry]:
        """For a view of many branches, which one damaged message must not take away."""
        try:
            self.fill(entries)
        except BrokenChain as error:
            if len(entries) == 1:
                entries[0].message = Message("system", f"[{error}]")
            else:
                self.fill_readable(entries[: len(entries) // 2])
                self.fill_readable(entries[len(entries) // 2 :])
        return entries

    def _fill(self, entries: Sequence[Entry]) -> None:
        for batch in batches(entries, 1000):
            pointers = [
                each for entry in batch for each in (entry.rewrite or entry.node, entry.asked) if each
            ]
            headers = self._headers(
                {each.header_id for each in pointers}.union(*(_links(entry.node) for entry in batch))
            )
            messages = self._messages(pointers, headers)
            for entry in batch:
                node = entry.node
                entry.message = messages[entry.rewrite or node]
                entry.result = messages[entry.asked] if entry.asked else None
                asker = entry.result or (entry.message if entry.message.tool_info else None)
                entry.question = asker.question if asker else None
                entry.thread_ts = headers[node.header_id].thread_ts
                # If that checkpoint's header is lost, its child still knows the name.
                resume = headers.get(node.resume_id or 0)
                entry.parent_ts = resume.thread_ts if resume else headers[node.header_id].parent_ts
                entry.alternatives = len(self.strands.siblings(entry.place)) - 1

    def _headers(self, ids: set[int]) -> dict[int, CheckpointHeader]:
        return _Headers(CheckpointHeader.objects.defer("body", "channel_keys").in_bulk(ids), self.workflow)

    def _messages(
        self, pointers: list[_Pointer], headers: dict[int, CheckpointHeader]
    ) -> dict[_Pointer, Message]:
        places = [(headers[each.header_id], each.position) for each in pointers if not each.write_id]
        if places and not self.workflow.message_channel:  # its first message came after the row was read
            self.workflow.refresh_from_db(fields=["message_channel"])
        items = self.reader.items(self.workflow.message_channel, places)
        by_write = {each.write_id: headers[each.header_id] for each in pointers if each.write_id}
        written = {pk: read_write(item) for pk, item in self.reader.written(by_write).items()}
        found = {}
        for each in pointers:
            message = (
                written[each.write_id][each.position]
                if each.write_id
                else read_item(items[each.header_id, each.position])
            )
            found[each] = message or NOT_A_MESSAGE
        return found


class _Headers(dict[int, CheckpointHeader]):
    def __init__(self, found: dict[int, CheckpointHeader], workflow: Workflow) -> None:
        super().__init__(found)
        self._workflow = workflow

    def __missing__(self, pk: int) -> CheckpointHeader:
        name = self._workflow.headers.filter(parent=pk).values_list("parent_ts", flat=True).first()
        raise BrokenChain(f"Checkpoint {name or f'with row id {pk}'}, which holds a message, is missing.")


def _links(node: MessageNode) -> Iterable[int]:
    return filter(None, (node.header_id, node.resume_id))


def _revised(nodes: list[MessageNode], revisions: list[MessageRevision]) -> list[Entry]:
    """Entries for `nodes`, each with the first of `revisions` of each kind that concerns it."""
    newest = {(place_of(each), each.asks): each for each in reversed(revisions)}
    return [
        Entry(node, newest.get((place_of(node), False)), newest.get((place_of(node), True))) for node in nodes
    ]
