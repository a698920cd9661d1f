"""The messages that a deletion takes out of the tree, and those that it leaves."""

from functools import cached_property

from chat.erasing.words import Words
from chat.messages.message import Message
from chat.models import MessageRevision
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from chat.tree.strands import Place, place_of
from workflows.errors import NotFound


class Cut:
    """The `target` message and all below it. Making one changes nothing."""

    def __init__(self, conversation: Conversation, thread_ts: str, message_id: str) -> None:
        tip = conversation.tip(thread_ts)
        target = conversation.find(tip, message_id) if tip else None
        if target is None:
            raise NotFound(f"Checkpoint {thread_ts} has no message {message_id}.")
        self.conversation, self.target = conversation, target
        entries = conversation.fill_readable(conversation.everything())
        self.previous = conversation.strands.parent(target.place)
        self.places = {target.place}
        for entry in entries:
            if conversation.strands.parent(entry.place) in self.places:
                self.places.add(entry.place)
        self.going = [entry for entry in entries if entry.place in self.places]
        self.staying = [entry for entry in entries if entry.place not in self.places]
        self.revisions = list(MessageRevision.objects.filter(strand__workflow=conversation.workflow))

    @property
    def branch_count(self) -> int:
        return len(self.places - set(map(self.conversation.strands.parent, self.places)))

    @cached_property
    def words(self) -> Words:
        """The target's, in each text that it has had, unless a message that stays says them too."""
        return Words.of(self.versions([self.target])).without(self.versions(self.staying))

    @property
    def repeats(self) -> list[Entry]:
        """The messages that stay and say the target's words too, as a retry of it does."""
        words = Words.of([self.target.message])
        return [entry for entry in self.staying if words.are_in_message(entry.message)]

    def versions(self, entries: list[Entry]) -> list[Message]:
        """Each text that these messages have had, on any branch."""
        nodes = {entry.place: entry.node for entry in entries}
        rewrites = [each for each in self.revisions if place_of(each) in nodes and not each.asks]
        rewritten = [Entry(nodes[place_of(each)], each) for each in rewrites]
        originals = [Entry(entry.node) for entry in entries if entry.rewrite]
        others = self.conversation.fill_readable(rewritten + originals)
        return [entry.message for entry in entries + others]


def readings(conversation: Conversation, entries: list[Entry]) -> set[int]:
    """A hash of what each message, and all before it, first said. Parents must be first."""
    hashes: dict[Place, int] = {}
    for entry in entries:
        hashes[entry.place] = hash(
            (hashes.get(conversation.strands.parent(entry.place), 0), entry.node.digest)
        )
    return set(hashes.values())
