"""Answering interrupts. Each answer reaches the interrupt that it was given for, once."""

import json
import re
from dataclasses import replace
from typing import Any

from langgraph.checkpoint.base.id import uuid6

from chat.engine.copying import Rewind, StepCopy, add_writes, first_answers
from chat.engine.errors import InterruptClosed, NotResumable, WouldRepeat
from chat.engine.repeats import calls_of_unchanged_decisions
from chat.engine.threads import LockedThread
from checkpoints.execution.answers import Answer, InterruptRequest
from checkpoints.execution.nesting import interrupt_sources
from checkpoints.execution.step import PendingStep
from checkpoints.models import CheckpointHeader

_INTERRUPT_ID = re.compile("[0-9a-f]{32}")


def answers_by_id(given: Any, requests: list[InterruptRequest]) -> dict[str, Any]:
    """`given` has answers by interrupt id, or else it is the answer to the first of these interrupts."""
    ids = [str(each.id) for each in requests]
    has_ids = isinstance(given, dict) and (all(map(_INTERRUPT_ID.fullmatch, given)) or given.keys() & ids)
    answers = given if has_ids and given else dict.fromkeys(ids[:1], given)
    if not answers or answers.keys() - ids:
        raise InterruptClosed
    return answers


def record_answers(
    thread: LockedThread, step: PendingStep, answers: dict[str, Any], *, repeat: bool
) -> tuple[CheckpointHeader, dict[str, Any]]:
    """Make a step ready to take answers. Gives the checkpoint to resume, and the answers by their ids there.

    LangGraph would hand a task its earlier answer again, and ignore a new one. So an answer that failed
    is withdrawn, whichever interrupt is being answered now. One that had any effect needs a copy of the step.
    """
    changed = {each.interrupt_id: each for each in step.answers if each.interrupt_id in answers}
    standing = {name: each.answer for name, each in changed.items()}
    if json.dumps(standing, sort_keys=True) == json.dumps(answers, sort_keys=True):  # in Python, 1 == True
        raise InterruptClosed("The agent already has this answer.")
    requests = {
        str(each.id): each for each in (*step.open_interrupts, *(a.request for a in changed.values()))
    }
    sources = interrupt_sources(step.tasks)
    if answers.keys() - requests.keys():
        raise InterruptClosed
    if requests.keys() - sources.keys():
        raise NotResumable("The task that raised this interrupt is no longer stored.")
    calls = [
        call
        for name, old in changed.items()
        for call in calls_of_unchanged_decisions(old, answers[name], sources[name])
    ]
    if calls and not repeat:
        raise WouldRepeat([call.as_json() for call in calls])

    spent = [
        Rewind(source.path, source.path[-1].header, _answered_at(step, name), requests[name], source.position)
        for name, source in sources.items()
        if name in requests and (source.has_answer or name in changed)
    ]
    header, ids = step.header, {name: name for name in answers}
    if changed or any(each.path[-1].subgraphs for each in spent):
        copy = StepCopy(thread, step)
        header, ids = copy.beside(spent), copy.interrupt_ids
        if answers.keys() - ids.keys():
            raise InterruptClosed
    else:
        for each in spent:
            add_writes(step.reader, each.last, [first_answers(each.path[-1], each.answers_before)])
    records = [
        Answer(ids[name], *requests[name][1:], answer, header.thread_ts, str(uuid6()), str(thread.run_id))
        for name, answer in answers.items()
    ]
    add_writes(step.reader, header, [each.as_write() for each in records])
    return header, {each.interrupt_id: each.answer for each in records}


def _answered_at(step: PendingStep, interrupt_id: str) -> str:
    answer = step.recorded.get(interrupt_id)
    return answer.given_at if answer else str(uuid6())


def repeat_answers(thread: LockedThread, step: PendingStep, answers: dict[str, Any]) -> None:
    """Record that the answers of a run which did not finish now belong to its retry."""
    still_open = [step.recorded.get(str(each.id)) for each in step.open_interrupts if each.id in answers]
    writes = [replace(each, run_id=str(thread.run_id)).as_write() for each in still_open if each]
    add_writes(step.reader, step.header, writes)


def unsent(step: PendingStep, answers: dict[str, Any]) -> dict[str, Any]:
    """The answers that their tasks do not hold yet. A task would take one that it holds for its next."""
    sources = interrupt_sources(step.tasks)
    return {name: each for name, each in answers.items() if name in sources and not sources[name].has_answer}
