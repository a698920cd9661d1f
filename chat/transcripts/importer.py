"""Storing a transcript: an empty root, then one checkpoint for each message."""

import uuid
from collections import Counter
from typing import Any

from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from chat.messages.langchain import to_langchain
from chat.messages.message import ident_of, made_id
from chat.models import MessageNode, MessageRevision
from chat.runs.fork import whole_record
from chat.transcripts.formats.openai import Line, Transcript
from checkpoints.encoding.json import json_item
from checkpoints.store.writer import write
from threadfold.values import Item, hash64, item_of, pack
from workflows.db import connections
from workflows.errors import Conflict
from workflows.models import Workflow

_serde = JsonPlusSerializer()
_NODE = 12  # hex digits at the end of a UUID


def import_transcript(owner_id: Any, transcript: Transcript) -> tuple[Workflow, int]:
    """Store the messages that are not here yet, all or none, and give their number.

    The last part of a checkpoint's id is a hash of its message and all before it. That is how a second
    import, or one of a conversation that has grown, finds what is already stored.
    """
    lines = transcript.lines
    keys = _name(transcript)
    with connections.writing():
        workflow, _ = Workflow.objects.for_thread(owner_id, transcript.thread_id, title=transcript.title)
        Workflow.objects.locked(workflow.pk)
        stored = {
            ts[-_NODE:]: ts for ts in workflow.headers.filter(lineage=0).values_list("thread_ts", flat=True)
        }
        ids = {index: stored.get(f"{key:012x}") for index, key in keys.items()}
        missing = [index for index in transcript.order if not ids[index]]
        if stored and _all_in_tree(workflow, [lines[index] for index in missing]):
            return workflow, 0
        if stored and len(missing) == len(lines):
            raise Conflict(
                f"Workflow {workflow.pk} has the id {transcript.thread_id!r}, and is another conversation."
            )

        children = Counter(line.parent for line in lines)
        newest = max((index for index in missing if not children[index]), default=None)
        for index in sorted([None, *missing], key=lambda index: index == newest is not None):
            ids[index] = ids[index] or str(uuid6(node=keys[index]))
        if not stored:
            write(owner_id, whole_record(workflow.thread_id, str(ids[None]), None, {}))
        states: dict[int | None, list[Item]] = {None: []}
        for index in transcript.order:
            parent = lines[index].parent
            children[parent] -= 1
            items = [*(states[parent] if children[parent] else states.pop(parent)), _item(lines[index])]
            if children[index]:
                states[index] = items
            if f"{keys[index]:012x}" not in stored:
                state: Any = {"messages": items}
                write(
                    owner_id,
                    whole_record(workflow.thread_id, str(ids[index]), ids[parent], state, len(items) - 1),
                )
    return workflow, len(missing)


def _name(transcript: Transcript) -> dict[int | None, int]:
    """Give each message an id that is its own on its branch, and return the hash of each path."""
    keys: dict[int | None, int] = {None: hash64(b"root") >> 15}
    twins: Counter[tuple[int | None, int]] = Counter()
    seen: set[str] = set()
    for index in transcript.order:
        message, parent = transcript.lines[index].message, transcript.lines[index].parent
        twins[parent, message.digest] += 1
        key = hash64(
            pack([keys[parent], ident_of(message.id or ""), message.digest, twins[parent, message.digest]])
        )
        keys[index] = key >> 15
        # An export repeats an id, as `message_id`, only on different branches.
        if not message.id or (message.id in seen and "message_id" not in message.stored):
            message.id = made_id(hash64(pack([transcript.thread_id, key])))
        seen.add(message.id)
    return keys


def _all_in_tree(workflow: Workflow, lines: list[Line]) -> bool:
    """Whether these messages are here in other checkpoints, as when a workflow's own export comes back."""
    nodes = MessageNode.objects.filter(strand__workflow=workflow)
    idents = set(nodes.values_list("ident", flat=True))
    rewrites = MessageRevision.objects.filter(strand__workflow=workflow, asks=False)
    digests = {*nodes.values_list("digest", flat=True), *rewrites.values_list("digest", flat=True)}
    messages = (line.message for line in lines if not line.message.question)
    return all(ident_of(message.id or "") in idents and message.digest in digests for message in messages)


def _item(line: Line) -> Item:
    message = to_langchain(line.message, line.message.id or str(uuid.uuid4()))
    data = {**message.__dict__}
    item = json_item(data)
    # LangGraph's serialiser would lose a lone surrogate, or refuse a huge number. JSON keeps both.
    return item_of(*_serde.dumps_typed(message)) if item.startswith(b"\0") else item
