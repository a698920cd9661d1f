"""Starting a turn: where it continues, and whether it is a message, an answer or a word to go on."""

from dataclasses import is_dataclass, replace
from typing import Any

from langchain_core.messages import HumanMessage
from langgraph.pregel import Pregel
from pydantic import BaseModel

from chat.engine import runs
from chat.engine.errors import NotPaused
from chat.engine.preparing import check_not_repeated
from chat.engine.spec import RunKind, RunSpec
from chat.engine.threads import LockedThread, locked_thread
from chat.messages.langchain import user_message
from chat.messages.parts import read_parts
from chat.models import Run, Tip
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from chat.turns import opening
from chat.turns.answering import answers_in
from chat.turns.clarify import answer_message
from chat.turns.history import MESSAGES
from chat.turns.regenerating import before_reply
from chat.turns.request import Turn
from chat.turns.settings import next_spec
from checkpoints.execution.status import TaskState
from checkpoints.execution.step import PendingStep
from checkpoints.models import CheckpointHeader
from threadfold.errors import Invalid, NotFound
from workflows.models import Workflow


def start(workflow: Workflow, turn: Turn) -> Run:
    runs.check_hosted(workflow)
    spec = _spec(workflow, turn)
    with locked_thread(workflow, spec, turn.key) as thread:
        if earlier := runs.earlier_run(thread):
            return earlier
        _check_context(thread.graph, turn.context)
        conversation = Conversation(thread.workflow)
        header = thread.head(turn.resume_checkpoint_ts)
        tip = conversation.tip(header.thread_ts) if header else None
        replaced = _replaced(conversation, tip, turn)
        answer = answer_message(conversation, tip, turn, replaced) if turn.clarification_answer else None
        run = runs.admit(thread)
        step = thread.step(header) if header else None
        if turn.input is not None:
            spec = replace(spec, kind=RunKind.INPUT, input=turn.input)
        elif turn.go_on:
            spec, header = replace(spec, kind=RunKind.CONTINUE), _to_continue(thread, step, turn)
        elif answers := None if replaced or answer else answers_in(turn, step):
            spec = replace(spec, resume=answers)
        elif replaced and replaced.type == "agent":
            header = before_reply(thread, replaced)
        else:
            header = _with_message(thread, step, replaced, answer or _message(turn, replaced))
        return runs.queue(thread, run, replace(spec, checkpoint_id=header.thread_ts if header else None))


def _spec(workflow: Workflow, turn: Turn) -> RunSpec:
    """A new message has the last run's settings. Any other turn has those of the work that it continues."""
    work = None if turn.content is not None or turn.input is not None else turn.resume_checkpoint_ts
    if turn.replace_message_id and turn.content is None:
        try:
            conversation = Conversation(workflow)
            entry = _replaced(conversation, conversation.tip(turn.resume_checkpoint_ts), turn)
        except NotFound as error:
            raise Invalid(str(error), field="resume_checkpoint_ts") from None
        work = entry.thread_ts if entry else None
    given: dict[str, Any] = {"config": turn.config, "context": turn.context, "metadata": turn.metadata}
    given = {name: value for name, value in given.items() if value is not None}
    spec = replace(next_spec(workflow, work), **given)
    if turn.config and turn.context is None:  # a remembered context would win over the new `configurable`
        newer = turn.config.get("configurable") or {}
        spec = replace(spec, context={key: newer.get(key, old) for key, old in spec.context.items()})
    return replace(spec, kind=RunKind.RESUME, repeat=turn.repeat, request_digest=turn.digest)


def _check_context(graph: Pregel, context: dict[str, Any] | None) -> None:
    """Refuse now what the graph's `context_schema` would not take."""
    schema: Any = graph.context_schema
    if context and isinstance(schema, type) and (issubclass(schema, BaseModel) or is_dataclass(schema)):
        try:
            schema(**context)
        except (TypeError, ValueError) as problem:
            raise Invalid(f"The agent does not take this context: {problem}", field="context") from None


def _to_continue(thread: LockedThread, step: PendingStep | None, turn: Turn) -> CheckpointHeader:
    if step and step.open_interrupts:
        raise NotPaused("The agent is waiting for an answer here. Send one with resume.")
    if step is None or step.tasks_in(TaskState.FAILED) or (turn.content is not None and not step.tasks):
        raise NotPaused("The agent is not paused here. Send a message, or retry the run if it failed.")
    if turn.first_answer and step.has_moved_on:
        raise NotPaused("The agent has gone on from here already.")
    if turn.content is None:
        return step.header
    _check_takes_messages(thread.graph)
    check_not_repeated(thread, step)
    return opening.at_breakpoint(thread, step, _message(turn, None))


def _with_message(
    thread: LockedThread, step: PendingStep | None, replaced: Entry | None, message: HumanMessage
) -> CheckpointHeader:
    _check_takes_messages(thread.graph)
    return opening.before(thread, replaced, message) if replaced else opening.after(thread, step, message)


def _check_takes_messages(graph: Pregel) -> None:
    if MESSAGES not in graph.channels:
        raise Invalid("This agent's state has no messages. Send its input instead.", field="content")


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


def _message(turn: Turn, replaced: Entry | None) -> HumanMessage:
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
