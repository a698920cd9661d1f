"""Each branch's own text of a rewritten message, for what reads all branches at once.

The entries come without their text: `Conversation.fill` reads it.
"""

from collections import Counter
from dataclasses import replace

from chat.models import MessageRevision, Tip
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from chat.tree.strands import Place, place_of


def versions(conversation: Conversation) -> list[Entry]:
    """Every message, once for each text that a branch shows. `fork_thread_ts` leads to that branch."""
    found: dict[tuple[Place, int], Entry] = {}
    for entry in unfolded(conversation):
        other = found.setdefault((entry.place, entry.digest), entry)
        if entry.shown_at > other.shown_at:
            found[entry.place, entry.digest] = entry
    return sorted(found.values(), key=lambda entry: entry.place)


def unfolded(conversation: Conversation) -> list[Entry]:
    """The tree in which every branch reads as it does in `messages/`. Each entry follows its `parent`.

    Where branches disagree on a message, it is there once for each text, and so are the messages between
    it and their fork. The leaf of the newest branch is last.
    """
    newest = conversation.tip()
    if newest is None:
        return []
    entries = {entry.place: entry for entry in conversation.everything()}
    if any(entry.rewrite for entry in entries.values()):
        return _unfold(conversation, entries)
    for place, entry in entries.items():
        entry.parent = entries.get(conversation.strands.parent(place))
    last = conversation.strands.newest_end(place_of(newest))
    return sorted(entries.values(), key=lambda entry: last is not None and entry.place == place_of(last))


def _unfold(conversation: Conversation, entries: dict[Place, Entry]) -> list[Entry]:
    """Lay the branches over one another, oldest first. They share an entry for as long as they agree."""
    strands = conversation.strands
    found: dict[tuple[Entry | None, Place, int], Entry] = {}  # by parent, place and digest
    copies: Counter[Place] = Counter()
    parent = None
    for end in _ends(conversation):
        rewrites: dict[Place, MessageRevision] = {
            place_of(each): each for each in reversed(strands.revisions(end)) if not each.asks
        }
        parent = None
        for span in reversed(strands.path(place_of(end))):
            for depth in range(span.first, span.last + 1):
                place = Place(span.strand, depth)
                if place not in entries:  # it was written after the tree was read
                    continue
                rewrite = rewrites.get(place)
                reading = (parent, place, (rewrite or entries[place].node).digest)
                if reading not in found:
                    found[reading] = replace(
                        entries[place], rewrite=rewrite, parent=parent, copy=copies[place]
                    )
                    copies[place] += 1
                parent = found[reading]
                parent.shown_at = end.header.thread_ts
    has_children = any(entry.parent is parent for entry in found.values())
    return sorted(found.values(), key=lambda entry: entry is parent and not has_children)


def _ends(conversation: Conversation) -> list[Tip]:
    """The checkpoints that end a branch, oldest first. Two may end at one message, with different texts."""
    headers = conversation.reader.headers.filter(lineage=0)
    childless = headers.exclude(pk__in=headers.filter(parent__isnull=False).values("parent"))
    by_id = conversation.reader.by_id(list(childless.values_list("pk", flat=True)))
    strands = conversation.strands
    ends = [tip for tip in Tip.objects.in_bulk(by_id).values() if tip.strand_id in strands.starts]
    for tip in ends:
        tip.header = by_id[tip.pk]
    # A message that the next checkpoint edited ends a branch too, though its checkpoint has a child.
    reached = {(span.strand, span.last) for tip in ends for span in strands.path(place_of(tip))}
    ends += [tip for tip in strands.ends.own.values() if place_of(tip) not in reached]
    return sorted(ends, key=lambda tip: tip.header.thread_ts)
