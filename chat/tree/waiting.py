"""What the end of a branch shows of the step that is under way there."""

from typing import Any

from chat.messages.message import ident_of, read_write
from chat.models import MessageNode, Tip
from chat.tree.answers import branch_answers
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from checkpoints.execution.step import PendingStep
from threadfold.values import hash64, pack

# What `page_fields` would say of a workflow that has no checkpoint.
NOTHING: dict[str, Any] = {"interrupts": [], "answers": [], "paused_before": []}


def page_fields(conversation: Conversation, tip: Tip, step: PendingStep) -> dict[str, Any]:
    """What every page of a branch's messages says about interrupts and breakpoints."""
    interrupts = []
    for each in step.open_interrupts:
        used = step.recorded.get(str(each.id))
        interrupts.append(
            {"id": each.id, "value": each.value} | ({"last_answer": used.answer} if used else {})
        )
    return {
        "interrupts": interrupts,
        "answers": [each.as_json() for _, each in branch_answers(conversation, tip, step, 0, tip.depth)],
        "paused_before": step.paused_before,
    }


def pending_results(conversation: Conversation, tip: Tip, step: PendingStep) -> list[Entry]:
    """The results of the tool calls that have finished in a step that has not.

    They are only pending writes so far, so they have no place in the message tree yet.
    """
    channel = conversation.workflow.message_channel
    writes = [
        w for each in step.tasks if each.task.finished for w in each.task.writes if w.channel == channel
    ]
    if not writes or step.next_checkpoint:
        return []
    entries: list[Entry] = []
    for write in writes:
        messages = [message for message in read_write(write.item) if message]
        if any(message.type != "tool" or message.question for message in messages):
            continue
        for message in messages:
            key = hash64(pack([tip.header.thread_ts, message.digest]))
            ident = ident_of(message.id) if message.id else key
            place = {"strand_id": tip.strand_id, "depth": tip.depth + len(entries) + 1}
            node = MessageNode(**place, header_id=tip.pk, key=key, ident=ident, digest=message.digest)
            entry = Entry(node, message=message, workflow_id=conversation.workflow.pk)
            entry.thread_ts = entry.parent_ts = tip.header.thread_ts
            entries.append(entry)
    return entries
