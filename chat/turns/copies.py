"""Continuing a copy of a conversation with a hosted agent, which leaves the original alone."""

import uuid
from dataclasses import replace
from typing import Any

from chat.engine.copies import copy_thread
from chat.engine.spec import RunSpec
from chat.engine.threads import graph_of
from chat.turns.history import MESSAGES, chat_fork
from chat.turns.settings import next_spec
from workflows.db import connections
from workflows.limits import MAX_ID_LENGTH
from workflows.models import Workflow, new_thread_id
from workflows.secrets import without_secrets

_SUFFIX = " (copy)"


def hosted_copy(
    source: Workflow, owner_id: Any, agent: str, head: str | None, key: uuid.UUID | None = None
) -> tuple[Workflow, str | None]:
    """Gives the copy, and its checkpoint to go on from. A second call with one `key` gives the same copy.

    If the agent cannot continue the branch that ends at `head`, that is `NotResumable`, and there is no copy.
    """
    thread_id = str(key or new_thread_id())
    settings = next_spec(source, head).settings() if owner_id == source.owner_id else {}
    spec = replace(RunSpec(agent, **without_secrets(settings)), checkpoint_id=head)
    with (
        graph_of(Workflow(owner_id=owner_id, thread_id=thread_id), spec) as graph,
        connections.write_transaction(),
    ):
        Workflow.objects.locked(source.pk)
        if earlier := Workflow.objects.filter(owner=owner_id, thread_id=thread_id).first():
            return earlier, None
        thread, header = copy_thread(source, owner_id, thread_id, graph, spec)
        if header and MESSAGES in graph.channels:
            chat_fork(thread, header)  # refuses a state that this agent cannot read
        thread.workflow.set_fields(title=str(source)[: MAX_ID_LENGTH - len(_SUFFIX)] + _SUFFIX)
        return thread.workflow, header.thread_ts if header else None
