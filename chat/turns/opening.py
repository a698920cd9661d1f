"""The checkpoint that opens a turn: the branch up to the fork, and then the user's message.

It is written before the agent runs, so the message is safe whatever happens to the run.
"""

import uuid

from langchain_core.messages import BaseMessage
from langgraph.constants import START

from chat.engine.abandoning import give_up
from chat.engine.copying import StepCopy
from chat.engine.errors import NotPaused, NotResumable
from chat.engine.threads import LockedThread
from chat.engine.updating import Fork
from chat.tree.entries import Entry
from chat.turns.closing import closing_results
from chat.turns.history import MESSAGES, chat_fork
from checkpoints.execution.step import PendingStep
from checkpoints.models import CheckpointHeader


def after(thread: LockedThread, step: PendingStep | None, message: BaseMessage) -> CheckpointHeader:
    """Open a turn that follows a checkpoint, and gives up the step that starts from it."""
    if step is None:  # a first message follows an empty checkpoint, so that it can be replaced like any other
        fork = chat_fork(thread, Fork(thread, None).write({}))
    else:
        fork = chat_fork(thread, step.header)
        if (closed := give_up(thread, step, fork)) is not step.header:
            fork = chat_fork(thread, closed)
    return fork.write({MESSAGES: _with(fork, fork.state[MESSAGES], message), START: {}})


def before(thread: LockedThread, entry: Entry, message: BaseMessage | None) -> CheckpointHeader:
    """Open a turn that forks just before a message, wherever that lies in its checkpoint."""
    fork = chat_fork(thread, thread.reader.get(entry.thread_ts))
    kept = fork.state[MESSAGES][: _position(entry, fork.state[MESSAGES])]
    if message is None and not kept:
        raise NotResumable("There is no earlier message for the agent to answer.")
    parent = thread.reader.find(entry.parent_ts) if entry.parent_ts else None
    fork, as_root = Fork(thread, parent) if parent else fork, parent is None
    # In a checkpoint of their own, so that the user's message is the first that its checkpoint adds.
    if results := closing_results(kept):
        kept += results
        fork, as_root = Fork(thread, fork.write({MESSAGES: kept}, as_root=as_root)), False
    return fork.write({MESSAGES: _with(fork, kept, message) if message else kept, START: {}}, as_root=as_root)


def at_breakpoint(thread: LockedThread, step: PendingStep, message: BaseMessage) -> CheckpointHeader:
    """Add a message, and keep what was to run next."""
    fork = chat_fork(thread, step.header)
    if closing_results(fork.state[MESSAGES]):
        raise NotPaused("A tool call waits here, and its result must come next. Continue without a message.")
    edited = fork.write({MESSAGES: _with(fork, fork.state[MESSAGES], message)}, keep_due=True)
    if not step.next_checkpoint:
        StepCopy(thread, step).after_edit(step.header, edited)
    return edited


def _with(fork: Fork, messages: list[BaseMessage], message: BaseMessage) -> list[BaseMessage]:
    message.id = str(uuid.uuid4())
    return fork.appended(MESSAGES, {MESSAGES: messages}, [message])


def _position(entry: Entry, messages: list[BaseMessage]) -> int:
    if not entry.node.write_id and entry.node.position >= 0:
        return entry.node.position
    for position, message in reversed(list(enumerate(messages))):
        if message.id == entry.id:
            return position
    raise NotResumable("No checkpoint holds the state just before this message.")
