"""The messages that have come to a workflow since a stream last looked, on any branch."""

from typing import Any, NamedTuple

from chat.models import MessageNode, MessageRevision
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from workflows.models import Workflow

ALL_SENT = 10**9
_HEADERS_PER_READ = 200


class Cursor(NamedTuple):
    """An event's id: the header that it came with, and how many of that header's messages have been sent."""

    header_id: int
    sent: int = ALL_SENT


class Arrivals(NamedTuple):
    messages: list[tuple[Cursor, dict[str, Any]]]
    cursor: Cursor  # where the next read begins
    more: bool


def since(workflow: Workflow, cursor: Cursor) -> Arrivals:
    conversation = Conversation(workflow)
    first_id = cursor.header_id + 1 if cursor.sent == ALL_SENT else cursor.header_id
    later = conversation.reader.headers.filter(lineage=0, pk__gte=first_id).order_by("pk")
    headers = {header.pk: header for header in later[:_HEADERS_PER_READ]}
    if not headers:
        return Arrivals([], cursor, more=False)
    came = _entries(workflow, list(headers))
    conversation.fill([entry for entries in came.values() for entry in entries.values()])
    messages = []
    for pk, entries in came.items():
        names = {"run_id": headers[pk].metadata_value("run_id"), "head": headers[pk].thread_ts}
        for number, entry in enumerate(entries.values(), 1):
            if Cursor(pk, number) > cursor:
                messages.append((Cursor(pk, number), {**entry.as_json(), **names}))
    return Arrivals(messages, Cursor(max(headers)), more=len(headers) == _HEADERS_PER_READ)


def _entries(workflow: Workflow, header_ids: list[int]) -> dict[int, dict[int, Entry]]:
    """By header and then by node: the messages that each header added or changed."""
    nodes = MessageNode.objects.filter(strand__workflow=workflow)
    came: dict[int, dict[int, Entry]] = {pk: {} for pk in header_ids}
    for node in nodes.filter(header__in=header_ids).order_by("depth"):
        came[node.header_id][node.pk] = Entry(node)
    revisions = MessageRevision.objects.filter(strand__workflow=workflow, header__in=header_ids)
    for revision in revisions.order_by("pk"):
        node = nodes.get(strand=revision.strand_id, depth=revision.depth)
        entry = came[revision.header_id].setdefault(node.pk, Entry(node))
        setattr(entry, "asked" if revision.asks else "rewrite", revision)
    return came
