"""The messages that stay inside subgraphs, such as a subagent's. The message tree does not hold them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from django.utils.functional import cached_property

from chat.messages.message import Message, read_item, read_write
from chat.models import MessageNode, Tip
from chat.search.batches import batches_by_size
from chat.tree.indexer import items_of
from checkpoints.inspector import lineages
from checkpoints.inspector.states import delta_writes
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from threadfold.edits import new_items
from threadfold.errors import BrokenChain
from threadfold.values import Item
from workflows.conf import options

_BATCH = 50  # checkpoints. A subgraph's first one can hold the whole conversation.


class Subgraph:
    """One call of a subgraph. Its place in the conversation is looked up only for a hit."""

    def __init__(self, reader: Reader, header: CheckpointHeader) -> None:
        self._reader, self._header = reader, header

    @cached_property
    def name(self) -> str:
        return lineages.subgraph_name(self._header)

    @cached_property
    def head(self) -> str:
        """The end of the branch that called it, or "" while the top level has stored nothing."""
        return lineages.newest_descendant(self._reader, self._caller).thread_ts if self._caller else ""

    @cached_property
    def depth(self) -> int | None:
        """That of the conversation's last message at the time of the call."""
        tips = Tip.objects.filter(header=self._caller)
        return tips.values_list("depth", flat=True).first()

    @cached_property
    def _caller(self) -> CheckpointHeader | None:
        outer = lineages.callers(self._reader, self._header)
        if outer and not outer[0].checkpoint_ns:
            return outer[0]
        # Under `durability="exit"` the caller is never stored, but the end of its run is.
        later = self._reader.headers.filter(lineage=0, thread_ts__gt=self._header.thread_ts)
        return later.order_by("thread_ts").first()


class InnerMessage(NamedTuple):
    message: Message
    header: CheckpointHeader  # the subgraph's step that first holds it
    subgraph: Subgraph


def messages_after(reader: Reader, checkpoint_id: int) -> Iterator[InnerMessage]:
    """Those in checkpoints after this row, each once, and none that the conversation itself shows."""
    headers = list(reader.headers.filter(lineage__gt=0, pk__gt=checkpoint_id).order_by("pk"))
    if not headers:
        return
    nodes = MessageNode.objects.filter(strand__workflow=reader.workflow)
    shown = set(nodes.values_list("digest", flat=True))
    calls: dict[tuple[int, str], Subgraph] = {}  # several calls can share a lineage, but not their parents
    seen_items: set[int] = set()
    seen_messages: set[tuple[int, int]] = set()
    for batch in batches_by_size(((each, each.pk, each.full_size) for each in headers), _BATCH):
        for header, item, is_write in _readable_items(reader, batch):
            if hash(item) in seen_items:
                continue
            seen_items.add(hash(item))
            for message in filter(None, read_write(item) if is_write else [read_item(item)]):
                if message.digest not in shown and (header.lineage, message.digest) not in seen_messages:
                    seen_messages.add((header.lineage, message.digest))
                    call = (header.lineage, str(header.metadata_value("parents")))
                    yield InnerMessage(message, header, calls.setdefault(call, Subgraph(reader, header)))


def _readable_items(
    reader: Reader, headers: list[CheckpointHeader]
) -> list[tuple[CheckpointHeader, Item, bool]]:
    """A damaged checkpoint hides only its own."""
    with suppress(BrokenChain):
        return list(_items(reader, headers))
    if len(headers) == 1:
        return []
    return [found for header in headers for found in _readable_items(reader, [header])]


def _items(reader: Reader, headers: list[CheckpointHeader]) -> Iterator[tuple[CheckpointHeader, Item, bool]]:
    """What each checkpoint adds to a message channel, and whether that is a pending write."""
    channels = list(options.MESSAGE_CHANNELS)
    edits = reader.edits(headers)
    writes = delta_writes(reader, headers, channels)
    for header in headers:
        for channel in channels:
            if reader.source(header) == "legacy":
                added = items_of(reader.value(header, channel))
            elif edit := edits[header.pk].get(channel):
                added = list(new_items(edit).values()) or items_of(reader.value(header, channel))
            else:
                added = []
            yield from ((header, item, False) for item in added)
        yield from ((header, write.item, True) for write in writes[header.pk])
