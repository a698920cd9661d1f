"""Saying what became of the tool calls of a step that is given up. Providers want a result for each call."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage

from chat.engine.abandoning import finished_changes
from chat.engine.threads import LockedThread
from chat.engine.updating import Fork
from chat.messages.approvals import approval_in
from chat.messages.loose import object_of
from chat.messages.message import preview, read_write
from chat.turns.history import MESSAGES
from checkpoints.execution.nesting import StoredTask
from checkpoints.execution.step import PendingStep
from checkpoints.internals.graphs import is_subgraph_node, subgraph_at

NOT_RUN = "This call was not run."
MAY_HAVE_RUN = "This call has no result. It may have taken effect, so check before you repeat it."


def close_tool_calls(
    *, thread: LockedThread, fork: Fork, step: PendingStep, changes: dict[str, Any], **_: Any
) -> None:
    """Receives `step_given_up`."""
    state = fork.state | changes
    # A client of LangGraph's API may send results of its own with the next input.
    sent = object_of(thread.spec.input).get(MESSAGES)
    answered = [object_of(each).get("tool_call_id") for each in sent] if isinstance(sent, list) else []
    added = _last_messages(thread, step, step, fork, state.get(MESSAGES))
    if added := [
        each for each in added if not isinstance(each, ToolMessage) or each.tool_call_id not in answered
    ]:
        changes[MESSAGES] = fork.appended(MESSAGES, state, added)


def closing_results(
    messages: Sequence[Any], step: PendingStep | None = None, tasks: Sequence[StoredTask] = ()
) -> list[ToolMessage]:
    """A result for each call that the end of `messages` leaves open. `tasks` did not finish."""
    answered = set()
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage):
            calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
            return [
                ToolMessage(
                    _what_became_of(call["id"], step, tasks),
                    tool_call_id=call["id"] or "",
                    name=call["name"],
                    status="error",
                    id=f"{message.id}-{number}",
                )
                for number, call in enumerate(calls)
                if call["id"] not in answered
            ]
        elif not isinstance(message, SystemMessage):
            break
    return []


def _last_messages(
    thread: LockedThread, top: PendingStep, step: PendingStep, fork: Fork, messages: Any
) -> list[BaseMessage]:
    """What unfinished subgraphs had added to the conversation, and then the results that are missing."""
    if not isinstance(messages, list) or not all(isinstance(each, BaseMessage) for each in messages):
        return []
    unfinished = [each for each in step.tasks if not each.task.finished and not step.next_checkpoint]
    known, added = {each.id for each in messages}, []
    for stored in (each for each in unfinished if is_subgraph_node(fork.graph, each.task.node)):
        for *_, last in stored.subgraphs:
            inner_step = PendingStep(thread.reader, last, ())
            inner_fork = Fork(thread, last, subgraph_at(thread.graph, last.checkpoint_ns))
            inner = (inner_fork.state | finished_changes(inner_fork, inner_step)).get(MESSAGES, [])
            if isinstance(inner, list) and known & {getattr(each, "id", "") for each in inner}:
                inner = [*inner, *_last_messages(thread, top, inner_step, inner_fork, inner)]
                added += [each for each in inner if isinstance(each, BaseMessage) and each.id not in known]
    return [*added, *closing_results([*messages, *added], top, unfinished)]


def _what_became_of(call_id: str, step: PendingStep | None, tasks: Sequence[StoredTask]) -> str:
    own = [each for each in tasks if call_id in [call.id for call in each.task.calls]] or tasks
    if step and own and not any(_may_have_begun(step, each) for each in own):
        return NOT_RUN
    finished = (task for each in own for task in each.finished_work())
    messages = (
        m for task in finished for w in task.writes if w.channel == MESSAGES for m in read_write(w.item)
    )
    done = [
        f"- {each.name}: {preview(each.content, 300)}" for each in messages if each and each.type == "tool"
    ]
    return "\n".join([f"{MAY_HAVE_RUN} These calls inside it had finished:", *done]) if done else MAY_HAVE_RUN


def _may_have_begun(step: PendingStep, stored: StoredTask) -> bool:
    """A waiting task has run up to its interrupt, so only an approval before the tools has had no effect."""
    task = stored.task
    runs_tools = bool(task.calls) or task.node == "tools"
    waits_before_tools = not runs_tools and all(approval_in(each["value"], None) for each in task.interrupts)
    return step.may_have_run(stored) or (bool(task.interrupts) and not waits_before_tools)
