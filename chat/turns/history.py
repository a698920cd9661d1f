"""The `messages` of a checkpoint as LangChain's messages, whoever wrote them."""

import uuid
from collections import defaultdict
from typing import Any

from langchain_core.messages import BaseMessage

from chat.engine.errors import NotResumable
from chat.engine.threads import LockedThread
from chat.engine.updating import Fork
from chat.messages.langchain import to_langchain
from chat.messages.message import Message, ident_of, made_id, read_item
from chat.models import MessageNode
from chat.tree.conversation import Conversation
from chat.tree.strands import place_of
from checkpoints.internals.names import is_routing
from checkpoints.models import CheckpointHeader

MESSAGES = "messages"


def chat_fork(thread: LockedThread, header: CheckpointHeader) -> Fork:
    """A fork whose state has a list of messages that all have ids. Otherwise it raises `NotResumable`."""
    channel = thread.workflow.message_channel
    if channel not in ("", MESSAGES):
        raise NotResumable(f"This conversation is in {channel!r}, and the agent reads 'messages'.")
    stored = [name for name in header.channel_keys or () if not is_routing(name)]
    if not channel and set(stored) - thread.graph.channels.keys():
        raise NotResumable(
            f"This state has no 'messages' for the agent to read, only: {', '.join(stored)[:200]}."
        )
    fork = Fork(thread, header)
    messages = fork.state.get(MESSAGES, [])
    if not isinstance(messages, list):
        raise NotResumable("The state's 'messages' is not a list that the server can read.")
    fork.state[MESSAGES] = _with_ids(Conversation(thread.workflow), fork, header, messages)
    return fork


def _with_ids(
    conversation: Conversation, fork: Fork, header: CheckpointHeader, stored: list[Any]
) -> list[Any]:
    """A plain dict becomes a message, and a message without an id takes the one that it is shown under."""
    ids = [each.id if isinstance(each, BaseMessage) else None for each in stored]
    # A `DeltaChannel` gives a message that was written without an id another at each rebuild.
    rebuilt = MESSAGES in header.delta_channels()
    if all(ids) and not rebuilt:
        return stored
    tip = conversation.tip(header.thread_ts)
    nodes = conversation.strands.nodes(place_of(tip)) if tip else []
    placed, shown_ids, messages = {node.ident for node in nodes}, _shown_ids(nodes, ids), list(stored)
    for position, own_id in reversed(list(enumerate(ids))):
        if own_id and (not rebuilt or ident_of(own_id) in placed):
            continue
        read = read_item(fork.serializer.dump(stored[position]))
        if read is None:
            raise NotResumable(f"Item {position} of the state's 'messages' is not a message.")
        shown = shown_ids[read.digest].pop() if shown_ids[read.digest] else None
        if own_id:
            messages[position] = stored[position].model_copy(update={"id": shown or own_id})
        else:
            messages[position] = _as_langchain(read, read.id or shown or str(uuid.uuid4()), position)
    return messages


def _shown_ids(nodes: list[MessageNode], taken: list[str | None]) -> dict[int, list[str]]:
    """By digest, oldest first: the ids of a branch's messages, except those that are `taken`."""
    idents, ids = {ident_of(each) for each in taken if each}, defaultdict(list)
    for node in nodes:
        if node.ident not in idents:
            ids[node.digest].append(made_id(node.ident))
    return ids


def _as_langchain(message: Message, message_id: str, position: int) -> BaseMessage:
    try:
        return to_langchain(message, message_id)
    except ValueError:
        raise NotResumable(f"Item {position} of the state's 'messages' does not suit LangChain.") from None
