"""The text of a conversation that a search looks at."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from chat.messages.message import Message
from chat.messages.parts import filename, is_attachment
from chat.models import MessageNode, MessageRevision, Run
from chat.search import subgraphs
from chat.search.batches import batches_by_size
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from chat.tree.strands import place_of
from workflows.conf import options
from workflows.models import Workflow
from workflows.search import sources

_BATCH = 500


def with_texts(conversation: Conversation, entries: list[Entry]) -> Iterator[tuple[Entry, str]]:
    """Reads the entries a batch at a time, so that a caller can stop early.

    Of each message, its entry keeps only the type and the id.
    """
    ids = [(entry.rewrite or entry.node).header_id for entry in entries]
    sizes = dict(
        conversation.reader.headers.filter(pk__gte=min(ids, default=0)).values_list("pk", "full_size")
    )
    sized = ((entry, pk, sizes.get(pk, 0)) for entry, pk in zip(entries, ids, strict=True))
    for batch in batches_by_size(sized, _BATCH):
        for entry in conversation.fill_readable(batch):
            text = text_of(entry.message, entry.question)
            entry.message = Message(entry.message.type, "", entry.message.id)
            yield entry, text


def stored_after(conversation: Conversation, checkpoint_id: int) -> list[Entry]:
    """An entry for each text that came after this checkpoint's row, also if a rewrite has replaced it."""
    own = {"strand__workflow": conversation.workflow}
    nodes = MessageNode.objects.filter(**own).order_by("strand_id", "depth")
    entries = [Entry(node) for node in nodes.filter(header__gt=checkpoint_id)]
    if revisions := list(MessageRevision.objects.filter(**own, header__gt=checkpoint_id).order_by("pk")):
        by_place = {place_of(node): node for node in nodes}
        for revision in revisions:
            node = by_place[place_of(revision)]
            entries.append(Entry(node, asked=revision) if revision.asks else Entry(node, rewrite=revision))
    return entries


def run_errors(workflow: Workflow) -> list[tuple[str, str]]:
    """The error of each failed run, after the checkpoint where it stopped."""
    failed = Run.objects.filter(workflow=workflow).exclude(error="").order_by("created_at")
    return list(failed.values_list("head_ts", "error"))


def text_of(message: Message, question: dict[str, Any] | None = None) -> str:
    question = question or {}
    choices = [[option["label"], option.get("description")] for option in question.get("options", ())]
    data = [
        _decoded(message.content),
        [part.get("reasoning") for part in message.parts],
        [filename(part) for part in message.parts if is_attachment(part)],
        [[call["name"], call["args"]] for call in message.tool_calls],
        message.tool_info,
        [question.get("question"), choices],
        [[each["id"], each["content"]] for each in message.context],
    ]
    return _flat(data)[: options.MAX_TEXT_LENGTH]


def _decoded(content: str) -> str:
    r"""Tools answer in JSON, where `Müller` is spelt `M\u00fcller`, and a word can follow `\n`."""
    if content.startswith(("{", "[")) and len(content) <= options.MAX_TEXT_LENGTH:
        with suppress(ValueError, RecursionError):
            return _flat(json.loads(content, parse_int=str, parse_float=str))
    return content


def _flat(value: Any) -> str:
    if isinstance(value, str):
        return value[: options.MAX_TEXT_LENGTH]
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_flat(each)}" for key, each in value.items())
    if isinstance(value, list):
        return ", ".join(filter(None, map(_flat, value)))
    return "" if value is None else json.dumps(value)


def _for_the_index(workflow: Workflow, after: int) -> Iterator[str]:
    conversation = Conversation(workflow)
    yield from (text for _, text in with_texts(conversation, stored_after(conversation, after)))
    yield from (text_of(each.message) for each in subgraphs.messages_after(conversation.reader, after))
    yield from (error for _, error in run_errors(workflow))


sources.texts.append(_for_the_index)
