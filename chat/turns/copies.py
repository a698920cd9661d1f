"""Continuing a copy of a conversation with a hosted agent, which leaves the original alone."""

import uuid
from typing import Any

from chat.agents.registry import graph_for
from chat.engine.saver import bind
from chat.live.status import Status, set_status
from chat.models import Run
from chat.tree.conversation import Conversation
from chat.tree.waiting import PendingStep
from chat.turns.fork import Opening
from checkpoints.store import rewrite
from workflows.db import connections
from workflows.limits import MAX_ID_LENGTH
from workflows.models import Workflow, new_thread_id

_SUFFIX = " (copy)"


def hosted_copy(
    source: Workflow, owner_id: Any, agent: str, head: str | None, key: uuid.UUID | None = None
) -> tuple[Workflow, str | None]:
    """Gives the copy, and its checkpoint to go on from. A second call with one `key` gives the same copy.

    If the agent cannot continue the branch that ends at `head`, that is `NotResumable`, and there is no copy.
    """
    graph, thread_id = graph_for(agent), str(key or new_thread_id())
    with connections.write_transaction():
        Workflow.objects.locked(source.pk)
        if earlier := Workflow.objects.filter(owner=owner_id, thread_id=thread_id).first():
            return earlier, None
        copy = rewrite.copy(source, thread_id, owner_id)
        copy.set_fields(
            agent=agent, external=False, title=str(source)[: MAX_ID_LENGTH - len(_SUFFIX)] + _SUFFIX
        )
        conversation = Conversation(copy)
        tip = conversation.tip(head)
        if tip is None:
            return copy, None
        run = Run(workflow=copy)  # never saved: the graph only reads
        opening = Opening(conversation, bind(graph, run), run.pk)
        opening.check_state(tip.header)
        waiting, head = PendingStep(conversation.reader, tip.header), tip.header.thread_ts
        stopped = any(not each.task.finished for each in waiting.tasks)
        if stopped and not opening.knows_tasks(waiting):  # only the other graph could finish this step
            head, stopped = opening.without_step(tip.header), False
        set_status(copy, Status.INPUT_REQUIRED if stopped or tip.asking else Status.IDLE)
        return copy, head
