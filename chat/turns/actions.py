"""Starting a turn: where it continues, and whether it is a message, an answer or a word to go on."""

import uuid
from contextlib import suppress
from typing import Any

from langchain_core.messages import HumanMessage

from chat.agents.registry import graph_for
from chat.engine import inputs
from chat.engine.admission import admit, queue, started_with
from chat.engine.rewind import bare_copy
from chat.engine.saver import NotResumable, bind
from chat.messages.langchain import user_message
from chat.messages.parts import read_parts
from chat.models import Run, Tip
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from chat.tree.waiting import PendingStep
from chat.turns import interrupts
from chat.turns.clarify import answer_message
from chat.turns.fork import Opening
from chat.turns.request import Turn
from threadfold.errors import Conflict, Invalid, NotFound
from workflows.db import connections
from workflows.models import Workflow


class NotPaused(Conflict):
    code = "not_paused"


def start(workflow: Workflow, turn: Turn) -> Run:
    graph = graph_for(workflow.agent)
    inputs.check_context(graph, turn.context)
    with connections.write_transaction():
        conversation = Conversation(Workflow.objects.locked(workflow.pk))
        if earlier := started_with(workflow, turn.key):
            return earlier
        tip = tip_to_continue(conversation, turn.resume_checkpoint_ts)
        replaced = _replaced(conversation, tip, turn)
        answer = answer_message(conversation, tip, turn, replaced) if turn.clarification_answer else None
        waiting = PendingStep(conversation.reader, tip.header) if tip and not (replaced or answer) else None
        run = admit(conversation.workflow, turn.key)
        opening = Opening(conversation, bind(graph, run), run.pk)
        if resumption := _resumption(opening, waiting, turn, run):
            context = context_at(workflow, tip) if tip and turn.context is None else turn.context
            return queue(run, *resumption, context)
        message = answer or _message(turn, replaced)
        start_ts = (
            opening.before(replaced, message)
            if replaced
            else opening.after(tip.header if tip else None, message)
        )
        return queue(run, start_ts, inputs.START, turn.context)


def retry(workflow: Workflow, ended: Run, key: uuid.UUID | None = None) -> Run:
    """Go on from where a failed or cancelled run stopped, without repeating the user's message."""
    graph_for(workflow.agent)  # refuses an agent that the server no longer has
    with connections.write_transaction():
        workflow = Workflow.objects.locked(workflow.pk)
        if earlier := started_with(workflow, key):
            return earlier
        reader = Conversation(workflow).reader
        run = admit(workflow, key)
        if ended.status not in (Run.Status.FAILED, Run.Status.CANCELLED):
            raise Conflict("Only a failed or cancelled run can be retried.")
        waiting, graph_input = PendingStep(reader, reader.get(ended.head_ts)), inputs.for_retry(ended)
        if graph_input["kind"] == "resume":
            graph_input = inputs.resuming(interrupts.repeat(waiting, graph_input["resume"], run))
        return queue(run, ended.head_ts, graph_input, inputs.graph_context(ended))


def tip_to_continue(conversation: Conversation, thread_ts: str | None) -> Tip | None:
    try:
        return conversation.tip(thread_ts)
    except NotFound as error:
        raise Invalid(str(error), field="resume_checkpoint_ts") from None


def context_at(workflow: Workflow, tip: Tip) -> dict[str, Any] | None:
    """The context of the run that came to this checkpoint, for a turn that goes on with its work."""
    run = workflow.runs.filter(head_ts=tip.header.thread_ts).order_by("created_at").last()
    if run is None:
        with suppress(ValueError):  # an outside agent's run has an id of any kind, or none
            run = workflow.runs.filter(pk=uuid.UUID(str(tip.header.metadata_value("run_id")))).first()
    return inputs.graph_context(run) if run else None


def _resumption(
    opening: Opening, waiting: PendingStep | None, turn: Turn, run: Run
) -> tuple[str, dict[str, Any]] | None:
    """If the turn goes on with a step that has stopped: its checkpoint, and the graph's input."""
    if turn.go_on:
        return _step_to_continue(opening, waiting, turn), inputs.GO_ON
    answers = interrupts.answers_in(turn, waiting)
    if waiting is None:
        return None
    if answers:
        if not opening.knows_tasks(waiting):
            raise NotResumable(
                "Another graph is waiting at an interrupt here, and only that graph can go on."
            )
        start_ts, answers = interrupts.prepare(waiting, answers, run)
        return start_ts, inputs.resuming(answers)
    paused_runs = run.workflow.runs.filter(head_ts=waiting.header.thread_ts, paused=True)
    if turn.content and waiting.paused_before and paused_runs.exists():
        message = user_message(turn.content, turn.additional_context or [])
        if with_message := opening.at_breakpoint(waiting.header, message):
            return with_message, inputs.resuming({})
    return None


def _step_to_continue(opening: Opening, waiting: PendingStep | None, turn: Turn) -> str:
    if waiting and waiting.questions:
        raise NotPaused("The agent is waiting for an answer here. Send one with resume.")
    if not (waiting and waiting.next_nodes):
        raise NotPaused("The agent is not paused here. Send a message, or retry the run if it failed.")
    if not opening.knows_tasks(waiting):
        raise NotResumable("Another graph is paused here, and only that graph can go on.")
    if not waiting.has_moved_on:
        return waiting.header.thread_ts
    if turn.first_answer:
        raise NotPaused("The agent has gone on from here already.")
    return bare_copy(waiting.reader, waiting.header).thread_ts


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
    blocks = old.stored.get("content") if old else None
    if isinstance(turn.content, str) and isinstance(blocks, list):
        return user_message(_with_text(blocks, turn.content), context)
    if turn.content is not None:
        return user_message(turn.content, context)
    if old is None:
        raise Invalid("Nothing is waiting to be resumed. Send content.", field="resume")
    return user_message(blocks if isinstance(blocks, list) else old.content, context, old.answer)


def _with_text(blocks: list[Any], text: str) -> str | list[Any]:
    """A message's blocks with another text, where its first text was. Its images and files stay."""
    blocks = [block for block in blocks if block is not None]
    is_text = [part["type"] == "text" for part in read_parts(blocks, {})]
    others = [block for block, replaced in zip(blocks, is_text, strict=True) if not replaced]
    place = is_text.index(True) if any(is_text) else 0
    return [*others[:place], {"type": "text", "text": text}, *others[place:]] if others else text
