"""Answering interrupts. Each answer reaches the interrupt that it was given for, once."""

import json
import re
from dataclasses import replace
from typing import Any

from langgraph.checkpoint.base.id import uuid6

from chat.engine.rewind import Reopened, add_writes, first_answers, rewind
from chat.engine.saver import NotResumable
from chat.messages.approvals import approval_in
from chat.messages.parts import read_parts, texts
from chat.models import Run
from chat.tree.answers import Answer, Question
from chat.tree.askers import find_askers
from chat.tree.waiting import PendingStep
from chat.turns.request import Turn
from threadfold.errors import Conflict, Invalid

_INTERRUPT_ID = re.compile("[0-9a-f]{32}")


class InterruptClosed(Conflict):
    code = "interrupt_closed"

    def __init__(self, why: str = "It may have been answered already.") -> None:
        super().__init__(f"That interrupt is not open on this branch. {why}")


class NotADecision(Invalid):
    """An approval was sent something other than the decisions that it allows."""


def answers_in(turn: Turn, waiting: PendingStep | None) -> dict[str, Any]:
    """By interrupt id: the answers that a turn gives, all checked. Empty if it is an ordinary message."""
    questions = _answerable(turn, waiting) if waiting else []
    field, given = ("resume", turn.resume) if turn.content is None else ("content", _as_answer(turn.content))
    if turn.interrupt_id:
        answers = {turn.interrupt_id: given}
    elif isinstance(given, dict) and given and _names_interrupts(given, questions):
        answers = given
    elif questions:
        answers = {str(questions[0].id): given}
    else:
        return {}
    for interrupt_id, answer in answers.items():
        question = next((each for each in questions if str(each.id) == interrupt_id), None)
        if question is None:
            raise InterruptClosed
        if approval := approval_in(question.value, question.schema):
            try:
                approval.read(answer)
            except ValueError as problem:
                raise NotADecision(str(problem), field=field) from None
    return answers


def _as_answer(content: str | list[Any]) -> str | list[Any]:
    """Blocks that hold only text are that text, or a graph that looks for "no" would not find it."""
    parts = read_parts(content, {})
    only_text = isinstance(content, list) and all(part["type"] == "text" for part in parts)
    return "".join(texts(parts)) if only_text else content


def _answerable(turn: Turn, waiting: PendingStep) -> list[Question]:
    """The open interrupts. A turn that names their checkpoint can also change the answered ones."""
    # Text at the end of a branch is a new message, even if the last step there had its answers.
    is_text = turn.content is not None and not turn.interrupt_id
    if not turn.resume_checkpoint_ts or (is_text and not waiting.has_moved_on):
        return waiting.questions
    if not turn.first_answer:
        return [*waiting.questions, *(each.question for each in waiting.answers)]
    if waiting.answers and not waiting.questions:
        raise InterruptClosed
    return waiting.questions


def _names_interrupts(given: dict[str, Any], questions: list[Question]) -> bool:
    return all(map(_INTERRUPT_ID.fullmatch, given)) or any(str(each.id) in given for each in questions)


def prepare(waiting: PendingStep, answers: dict[str, Any], run: Run) -> tuple[str, dict[str, Any]]:
    """Make a step ready to take answers. Gives the checkpoint to resume, and the answers by their ids there.

    LangGraph would hand a task its earlier answer again, and ignore a new one. So an answer that failed
    is withdrawn, whichever interrupt is being answered now. One that had any effect needs a copy of the step.
    """
    standing = {each.interrupt_id: each.answer for each in waiting.answers if each.interrupt_id in answers}
    if json.dumps(standing, sort_keys=True) == json.dumps(answers, sort_keys=True):  # in Python, 1 == True
        raise InterruptClosed("It has this very answer already.")
    changed = [each.question for each in waiting.answers if each.interrupt_id in answers]
    questions, askers = [*waiting.questions, *changed], find_askers(waiting.tasks)
    if any(str(each.id) not in askers for each in questions):
        raise NotResumable("The task that asked this interrupt is no longer stored.")
    spent = [
        Reopened(each, askers[str(each.id)], _answered_at(waiting, each))
        for each in questions
        if askers[str(each.id)].has_answer or each in changed
    ]
    header, ids = waiting.header, {each: each for each in answers}
    inner_tasks = [each.asker.path[-1] for each in spent]
    if changed or any(inner.task.finished or inner.subgraphs for inner in inner_tasks):
        header, ids = rewind(waiting, spent)
        if not answers.keys() <= ids.keys():
            raise InterruptClosed
    else:
        for each, inner in zip(spent, inner_tasks, strict=True):
            add_writes(waiting.reader, inner.header, [first_answers(inner, each.asker.position)])
    records = [
        Answer(ids[old], each.value, each.schema, answers[old], header.thread_ts, str(uuid6()), str(run.pk))
        for each in questions
        if (old := str(each.id)) in answers
    ]
    add_writes(waiting.reader, header, [each.as_write() for each in records])
    return header.thread_ts, {each.interrupt_id: each.answer for each in records}


def _answered_at(waiting: PendingStep, question: Question) -> str:
    answer = waiting.recorded.get(question.id)
    return answer.given_at if answer else str(uuid6())


def repeat(waiting: PendingStep, answers: dict[str, Any], run: Run) -> dict[str, Any]:
    """Hand the answers of a run that failed to `run`. Gives those that their tasks do not hold already."""
    askers, still_open = find_askers(waiting.tasks), [each.id for each in waiting.questions]
    if answers and not still_open and waiting.has_moved_on:
        raise InterruptClosed("The agent has had an answer since, and has gone on.")
    unsent = {}
    for interrupt_id in (each for each in answers if each in still_open):
        if latest := waiting.recorded.get(interrupt_id):
            add_writes(waiting.reader, waiting.header, [replace(latest, run_id=str(run.pk)).as_write()])
        if not askers[interrupt_id].has_answer:
            unsent[interrupt_id] = latest.answer if latest else answers[interrupt_id]
    return unsent
