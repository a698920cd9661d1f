"""The messages that a deletion takes out of the tree, and those that it leaves."""

from collections.abc import Iterator
from itertools import chain

from django.utils.functional import cached_property

from chat.erasing.stored import pending_values, stored_values
from chat.erasing.words import LONG_TEXT, Words
from chat.messages.message import Message, preview
from chat.models import MessageNode, MessageRevision
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from chat.tree.strands import Place, place_of
from checkpoints.encoding.json import json_item
from threadfold.errors import NotFound
from threadfold.values import Value
from workflows.limits import storable

_LONGEST_TITLE = 255


class BranchDeletion:
    """The `target` message and all below it. Building it is read-only."""

    def __init__(self, conversation: Conversation, thread_ts: str, message_id: str | None = None) -> None:
        target = _addressed(conversation, thread_ts, message_id)
        self.conversation, self.target = conversation, target
        entries = conversation.fill_readable(conversation.everything())
        self.previous = conversation.strands.parent(target.place)
        self.places = {target.place}
        for entry in entries:
            if conversation.strands.parent(entry.place) in self.places:
                self.places.add(entry.place)
        self.deleted = [entry for entry in entries if entry.place in self.places]
        self.kept = [entry for entry in entries if entry.place not in self.places]
        self.revisions = list(MessageRevision.objects.filter(strand__workflow=conversation.workflow))

    @property
    def branch_count(self) -> int:
        return len(self.places - set(map(self.conversation.strands.parent, self.places)))

    @cached_property
    def words(self) -> Words:
        """Each text that the target has had, except those that are also known from somewhere else."""
        said = (json_item(message.stored) for message in self.versions(self.kept))
        return Words.of(self.versions([self.target])).without(said).without(self._stored_before_typing())

    def _stored_before_typing(self) -> Iterator[Value]:
        """What was stored by the reply before a user's message cannot come from that message.

        A file that the agent wrote earlier may well have "continue" in it.
        """
        conversation, node = self.conversation, self.target.node
        if node.role != MessageNode.Role.USER or self.previous.depth == 0:
            return
        replies = [
            each.header_id
            for each in conversation.strands.nodes(self.previous)
            if each.role == MessageNode.Role.AGENT and each.header_id < node.header_id
        ]
        if replies:
            reader = conversation.reader
            headers = list(reader.headers.filter(pk__lte=replies[-1]))
            # The writes of the reply's own checkpoint come after it.
            earlier = [header for header in headers if header.pk != replies[-1]]
            for stored in chain(stored_values(reader, headers), pending_values(reader, earlier)):
                yield stored.value

    @property
    def repeats(self) -> list[Entry]:
        """The messages that stay and say the target's words too, as a retry of it does."""
        words = Words.of([self.target.message])
        return [entry for entry in self.kept if words.are_in_message(entry.message)]

    @property
    def takes_title(self) -> bool:
        """Whether the title quotes the target, or is the start of a deleted message of the user's."""
        title = self.conversation.workflow.title
        start = title.removesuffix(" (copy)").removesuffix("…").removesuffix("...").strip()
        typed = [each.content for each in self.versions(self.deleted) if each.type == "user"]
        # A stored title may have the fences of code blocks, which a preview leaves out.
        lines = (line for text in typed for line in (preview(text, _LONGEST_TITLE), " ".join(text.split())))
        texts = (storable(line[:_LONGEST_TITLE]) for line in lines)
        return self.words.are_in_text(title) or any(
            text == start or (len(start) >= LONG_TEXT and text.startswith(start)) for text in texts
        )

    def versions(self, entries: list[Entry]) -> list[Message]:
        """Each text that these messages have had, on any branch."""
        nodes = {entry.place: entry.node for entry in entries}
        rewrites = [each for each in self.revisions if place_of(each) in nodes and not each.asks]
        rewritten = [Entry(nodes[place_of(each)], each) for each in rewrites]
        originals = [Entry(entry.node) for entry in entries if entry.rewrite]
        others = self.conversation.fill_readable(rewritten + originals)
        return [entry.message for entry in entries + others]


def _addressed(conversation: Conversation, thread_ts: str, message_id: str | None) -> Entry:
    """The message with this id on the checkpoint's branch, or else the first that the checkpoint added."""
    tip = conversation.tip(thread_ts)
    assert tip
    if message_id:
        if entry := conversation.find(tip, message_id):
            return entry
        raise NotFound(f"Checkpoint {thread_ts} has no message {message_id}.")
    if added := conversation.added_by(tip):
        return conversation.fill(conversation.select(tip, added[0].depth, added[0].depth))[0]
    raise NotFound(f"Checkpoint {thread_ts} added no message. Name one with message_id.")


def path_hashes(conversation: Conversation, entries: list[Entry]) -> set[int]:
    """For each message, a hash of its first text and those of its ancestors. Parents must come first."""
    hashes: dict[Place, int] = {}
    for entry in entries:
        hashes[entry.place] = hash(
            (hashes.get(conversation.strands.parent(entry.place), 0), entry.node.digest)
        )
    return set(hashes.values())
