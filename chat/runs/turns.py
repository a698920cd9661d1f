"""Starting a turn: where it continues, what it says, and whether it may."""

import json
from datetime import timedelta
from functools import partial
from typing import Any

from django.db import transaction
from django.utils import timezone
from langchain_core.messages import HumanMessage
from langgraph.pregel import Pregel

from chat.agents.registry import graph_for
from chat.live.status import Status, set_status
from chat.messages.langchain import user_message
from chat.models import ACTIVE_STATUSES, Run, Tip
from chat.runs import dispatch
from chat.runs.clarify import answer_message
from chat.runs.fork import Opening
from chat.runs.request import Turn
from chat.runs.saver import NotResumable, bind
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from workflows.conf import options
from workflows.db import connections
from workflows.errors import Conflict, Invalid, NotFound, ThreadfoldError
from workflows.models import Workflow


class RunInProgress(Conflict):
    code = "run_in_progress"


class TooManyTurns(ThreadfoldError):
    code = "throttled"
    status = 429


def start(workflow: Workflow, turn: Turn) -> Run:
    graph = graph_for(workflow.agent)
    with connections.writing():
        conversation = Conversation(Workflow.objects.locked(workflow.pk))
        try:
            tip = conversation.tip(turn.resume_checkpoint_ts)
        except NotFound as error:
            raise Invalid(str(error), field="resume_checkpoint_ts") from None
        replaced = _replaced(conversation, tip, turn)
        answer = answer_message(conversation, tip, turn, replaced) if turn.clarification_answer else None
        run = _admit(conversation.workflow)
        graph = bind(graph, run)
        opening = Opening(conversation, graph, run.pk)
        graph_input = None if replaced or answer else _resumption(conversation, graph, tip, turn)
        if tip and graph_input:
            opening.check(tip.header)
            return _queue(run, tip.header.thread_ts, graph_input)
        message = answer or _message(turn, replaced)
        start_ts = (
            opening.before(replaced, message)
            if replaced
            else opening.after(tip.header if tip else None, message)
        )
        return _queue(run, start_ts, {"kind": "start"})


def retry(workflow: Workflow, ended: Run) -> Run:
    """Go on from where a failed or cancelled run stopped, without repeating the user's message."""
    graph_for(workflow.agent)
    with connections.writing():
        run = _admit(Workflow.objects.locked(workflow.pk))
        if ended.status not in (Run.Status.FAILED, Run.Status.CANCELLED):
            raise Conflict("Only a failed or cancelled run can be retried.")
        Conversation(run.workflow).reader.get(ended.head_ts)
        got_nowhere = ended.head_ts == ended.start_ts
        return _queue(
            run, ended.head_ts, json.loads(ended.graph_input) if got_nowhere else {"kind": "continue"}
        )


def _admit(workflow: Workflow) -> Run:
    if workflow.runs.filter(status__in=ACTIVE_STATUSES).exists():
        raise RunInProgress("The agent is still answering. Wait for it, or cancel its run.")
    recent = Run.objects.filter(
        workflow__owner=workflow.owner_id, created_at__gt=timezone.now() - timedelta(minutes=1)
    )
    if recent.count() >= options.TURNS_PER_MINUTE:
        raise TooManyTurns(f"You have reached the limit of {options.TURNS_PER_MINUTE} turns a minute.")
    set_status(workflow, Status.RUNNING)
    return Run(workflow=workflow)


def _queue(run: Run, start_ts: str, graph_input: dict[str, Any]) -> Run:
    run.start_ts = run.head_ts = start_ts
    run.graph_input = json.dumps(graph_input)
    run.save(force_insert=True)
    transaction.on_commit(partial(dispatch.dispatch, run.pk))
    return run


def _replaced(conversation: Conversation, tip: Tip | None, turn: Turn) -> Entry | None:
    if turn.replace_message_id is None:
        return None
    entry = conversation.find(tip, turn.replace_message_id) if tip else None
    if entry is None:
        raise Invalid("This branch has no such message.", field="replace_message_id")
    if entry.type != "user" and (entry.type != "agent" or turn.content or turn.clarification_answer):
        raise Invalid(
            "Only a user's message can be edited, and only an agent's regenerated.",
            field="replace_message_id",
        )
    return entry


def _message(turn: Turn, replaced: Entry | None) -> HumanMessage | None:
    if replaced and replaced.type == "agent":
        return None
    old = replaced.message if replaced else None
    context = turn.additional_context if turn.additional_context is not None else old.context if old else []
    if turn.content is not None:
        return user_message(turn.content, context)
    if old is None:
        raise Invalid("Nothing is waiting to be resumed. Send content.", field="resume")
    parts = old.stored.get("content")
    return user_message(parts if isinstance(parts, list) else old.content, context, old.answer)


def _resumption(
    conversation: Conversation, graph: Pregel, tip: Tip | None, turn: Turn
) -> dict[str, Any] | None:
    """The graph's input, if it is waiting at an interrupt or a breakpoint."""
    if tip is None:
        return None
    workflow, head_ts = conversation.workflow, tip.header.thread_ts
    if conversation.interrupts(tip.header):
        waiting = graph.get_state(
            {"configurable": {"thread_id": workflow.thread_id, "checkpoint_id": head_ts}}
        ).interrupts
        if not waiting:
            raise NotResumable(
                "Another graph is waiting at an interrupt here, and only that graph can go on."
            )
        return {"kind": "resume", "resume": {waiting[0].id: turn.content or turn.resume}}
    if (
        turn.content
        and head_ts == workflow.newest_ts
        and workflow.runs.filter(head_ts=head_ts, paused=True).exists()
    ):
        return {"kind": "breakpoint", "content": turn.content, "context": turn.additional_context or []}
    return None
