"""Storing a transcript: an empty root, then one checkpoint for each message.

The last part of a checkpoint's id is a key: a hash of its message and all before it. That is how a second
import, or one of a conversation that has grown, finds what is already stored.
"""

from collections import Counter
from typing import Any, NamedTuple

from django.utils import timezone
from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from chat.messages.langchain import to_langchain
from chat.messages.message import Message, ident_of, made_id, read_item
from chat.transcripts.known import Known
from chat.transcripts.plans import Plan, plans_of
from chat.transcripts.transcript import Note, Transcript
from chat.tree.indexer import items_of
from checkpoints.encoding.json import from_json, json_item
from checkpoints.store.reader import Reader
from checkpoints.store.records import whole_record
from checkpoints.store.writer import write
from threadfold.errors import Conflict, Invalid
from threadfold.values import Item, hash64, item_of, pack
from workflows.conf import agent_names
from workflows.db import connections
from workflows.models import Workflow
from workflows.search import metadata

_serde = JsonPlusSerializer()
_KEY_DIGITS = 12  # hex digits at the end of a UUID
_ROOT_KEY = hash64(b"root") >> 15
_DIFFERS = (
    "A message is already here but reads differently in the file, and was left as it is. "
    "To get the file's version, delete the conversation and import it again."
)
_STAYS_DELETED = (
    "A message that you deleted here stays deleted, with all that follows it. "
    "To get it back, delete the conversation and import it again."
)


class Added(NamedTuple):
    conversation: bool
    messages: int


def import_transcript(owner_id: Any, transcript: Transcript) -> tuple[Workflow, Added]:
    """Store the messages that are not here yet, all or none. It may add notes to the transcript."""
    with connections.write_transaction():
        workflow, created = _workflow(owner_id, transcript)
        last_active = workflow.updated_at
        added = _Import(workflow, transcript).run(is_new=created)
        if transcript.updated_at and created:
            workflow.set_fields(created_at=transcript.created_at, updated_at=transcript.updated_at)
        elif transcript.updated_at and added:
            workflow.set_fields(updated_at=max(last_active, transcript.updated_at))
        if created or added:  # `prune` goes by this, while the conversation shows its own dates
            workflow.set_fields(imported_at=timezone.now())
    return workflow, Added(created, added)


def _workflow(owner_id: Any, transcript: Transcript) -> tuple[Workflow, bool]:
    owned = Workflow.objects.filter(owner=owner_id)
    if transcript.former_id and owned.filter(thread_id=transcript.former_id).exists():
        transcript.thread_id = transcript.former_id
    fields: dict[str, Any] = {"title": transcript.title, "external": False}
    try:
        fields["metadata"] = metadata.patched({}, transcript.metadata)
    except Invalid as error:
        transcript.notes.append(Note(f"A conversation's metadata was left out: {error}"))
    if transcript.agent in agent_names():
        fields["agent"] = transcript.agent
    workflow, created = Workflow.objects.for_thread(owner_id, transcript.thread_id, **fields)
    if created and transcript.agent and "agent" not in fields:
        what = f"There is no agent {transcript.agent[:50]!r} here, so {workflow.agent!r} takes its place."
        transcript.notes.append(Note(what))
    return Workflow.objects.locked(workflow.pk), created


class _Import:
    def __init__(self, workflow: Workflow, transcript: Transcript) -> None:
        self._workflow, self._transcript, self._lines = workflow, transcript, transcript.lines
        self._keys = _keys(transcript)
        _give_ids(transcript, self._keys)
        self._items = [[_item(each, line.number) for each in line.messages] for line in self._lines]
        checkpoints = Reader(workflow, None).headers.filter(lineage=0).order_by("-thread_ts")
        self._stored = {ts[-_KEY_DIGITS:]: ts for ts in checkpoints.values_list("thread_ts", flat=True)}

    def run(self, *, is_new: bool) -> int:
        missing = [index for index in self._transcript.order if not self._stored_id(index)]
        # A workflow from which everything was deleted may have no checkpoint left.
        if not is_new and not (missing := self._compare_with_stored(missing)):
            return 0
        self._write_lines(missing)
        # A system prompt that precedes several first messages is one message.
        added = (each for index in missing for each in self._lines[index].messages)
        return len({(each.id, each.digest) for each in added})

    def _stored_id(self, index: int | None) -> str | None:
        return self._stored.get(f"{self._key(index):012x}")

    def _key(self, index: int | None) -> int:
        return _ROOT_KEY if index is None else self._keys[index] >> 15

    def _compare_with_stored(self, missing: list[int]) -> list[int]:
        """The lines to add. `Conflict` if what is stored is another conversation."""
        known = Known(self._workflow)
        as_stored = [[message for item in items if (message := read_item(item))] for items in self._items]
        for index, line in enumerate(self._lines):
            if self._stored_id(index) and not all(map(known.says, as_stored[index])):
                self._transcript.notes.append(Note(_DIFFERS, f"message {line.number}"))

        new, deleted = set(), set()
        for index in missing:
            line = self._lines[index]
            after = self._just_before(index, as_stored)
            if line.parent in deleted:
                deleted.add(index)
            elif known.has(as_stored[index], after[-1] if after else None):
                continue  # it is here in another checkpoint, as when a workflow's own export comes back
            elif known.was_deleted(as_stored[index], after):
                deleted.add(index)
                self._transcript.notes.append(Note(_STAYS_DELETED, f"message {line.number}"))
            else:
                new.add(index)
        if not new:
            return []
        if self._stored:
            self._check_is_the_same_conversation(known)
        if self._transcript.chosen in deleted:
            self._transcript.chosen = None
        return [index for index in missing if index not in deleted]

    def _just_before(self, index: int, as_stored: list[list[Message]]) -> list[Message]:
        """The messages of the two lines before this one."""
        parent = self._lines[index].parent
        grandparent = None if parent is None else self._lines[parent].parent
        return [message for each in (grandparent, parent) if each is not None for message in as_stored[each]]

    def _check_is_the_same_conversation(self, known: Known) -> None:
        """Unrelated conversations often have the same number as their id, and the same system prompt."""
        shared = [line for index, line in enumerate(self._lines) if self._stored_id(index)]
        if any(line.message.type != "system" for line in shared):
            return
        holds_no_more = len(self._stored) == 1 + sum(len(line.messages) for line in shared)
        related = holds_no_more or any(known.has_unique_id(line.message) for line in self._lines)
        if not (self._stored_id(None) and related):
            raise Conflict(
                f"Another of your conversations already has this one's id, {self._workflow.thread_id!r}. "
                "Change the id in the file, or delete the other conversation."
            )

    def _write_lines(self, missing: list[int]) -> None:
        lines, chosen = self._lines, self._transcript.chosen
        plans = plans_of(self._transcript)
        children = Counter(lines[index].parent for index in missing)
        root = self._stored_id(None) or self._write(self._new_id(None), None, [], None)
        # Ids sort by when they were made, and the greatest is the newest branch.
        leaves = (index for index in missing if not children[index])
        newest = max(leaves, default=None) if chosen is None else chosen
        by_age = sorted(missing, key=lambda index: index == newest)
        ids = {index: self._new_ids(index) for index in by_age}

        ends: dict[int | None, tuple[str, list[Item]]] = {None: (root, [])}  # where children will follow
        for index in missing:
            parent = lines[index].parent
            parent_id, items = ends.pop(parent) if parent in ends else self._read(parent)
            children[parent] -= 1
            if children[parent]:
                ends[parent] = parent_id, items
            for thread_ts, item, plan in zip(ids[index], self._items[index], plans[index], strict=True):
                items = [*items, item]
                parent_id = self._write(thread_ts, parent_id, items, plan)
            if children[index]:
                ends[index] = parent_id, items
        if chosen is not None and chosen not in ids:  # an old branch was open, so it must become the newest
            self._write(str(uuid6()), *self._read(chosen), plans[chosen][-1])

    def _new_id(self, index: int | None) -> str:
        return str(uuid6(node=self._key(index)))

    def _new_ids(self, index: int) -> list[str]:
        """One for each of a line's messages. Only the last carries the key."""
        return [*(str(uuid6()) for _ in self._lines[index].messages[1:]), self._new_id(index)]

    def _read(self, index: int | None) -> tuple[str, list[Item]]:
        reader, thread_ts = Reader(self._workflow, None), self._stored_id(index) or ""
        return thread_ts, items_of(reader.value(reader.get(thread_ts), "messages"))

    def _write(self, thread_ts: str, parent_ts: str | None, items: list[Item], plan: Plan) -> str:
        state: Any = {"messages": items} if items else {}
        if plan is not None:
            state["plan"] = from_json(plan)
        record = whole_record(self._workflow.thread_id, thread_ts, parent_ts, state, len(items) - 1)
        return write(self._workflow.owner_id, record).thread_ts


def _keys(transcript: Transcript) -> dict[int, int]:
    """The hash of each line's path. Its upper 48 bits are the key. This too may never change."""
    keys: dict[int, int] = {}
    twins: Counter[tuple[int | None, int]] = Counter()
    for index in transcript.order:
        line = transcript.lines[index]
        twins[line.parent, line.fingerprint] += 1
        before = _ROOT_KEY if line.parent is None else keys[line.parent] >> 15
        ident = ident_of(line.given_id or "")
        keys[index] = hash64(pack([before, ident, line.fingerprint, twins[line.parent, line.fingerprint]]))
    return keys


def _give_ids(transcript: Transcript, keys: dict[int, int]) -> None:
    """Give each message an id that is its own on its branch."""
    seen: set[str] = set()
    for index in transcript.order:
        *earlier, message = transcript.lines[index].messages
        path = [transcript.thread_id, keys[index]]
        for number, each in enumerate(earlier):
            each.id = each.id or made_id(hash64(pack([*path, number])))
        # An export repeats an id, as `message_id`, only on different branches.
        if not message.id or (message.id in seen and "message_id" not in message.stored):
            message.id = made_id(hash64(pack(path)))
        seen.add(message.id)


def _item(message: Message, number: int) -> Item:
    try:
        built = to_langchain(message, message.id or "")
    except ValueError:  # its words would quote the message in a summary that is kept
        raise Invalid(f"Message {number} has a field of the wrong type.") from None
    if message.type != "tool" and message.stored.get("status"):
        built.additional_kwargs["status"] = message.stored["status"]
    item = json_item({**built.__dict__})
    # LangGraph's serialiser would lose a lone surrogate, or refuse a huge number. JSON keeps both.
    return item_of(*_serde.dumps_typed(built)) if item.startswith(b"\0") else item
