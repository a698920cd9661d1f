"""Answering a clarification question."""

from typing import Any

from langchain_core.messages import HumanMessage

from chat.messages import answers
from chat.messages.langchain import user_message
from chat.models import Tip
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from chat.turns.request import Turn
from threadfold.errors import Conflict, Invalid


class QuestionClosed(Conflict):
    code = "question_closed"


def answer_message(
    conversation: Conversation, tip: Tip | None, turn: Turn, replaced: Entry | None
) -> HumanMessage:
    given = turn.clarification_answer or {}
    entry = conversation.find(tip, given["message_id"]) if tip else None
    if entry is None and not conversation.has(given["message_id"]):
        raise Invalid("This workflow has no such message.", field="clarification_answer")
    if entry and not entry.question:
        raise Invalid("That message is not a question.", field="clarification_answer")
    closed = QuestionClosed("This question is no longer open on this branch.")
    if not (tip and entry and entry.question):
        raise closed
    if (entry.next_user and entry.next_user.place) != (replaced and replaced.place):
        raise closed
    if turn.first_answer and conversation.goes_on(tip):
        raise closed
    return user_message(_words(entry.question, given), turn.additional_context or [], dict(given))


def _words(question: dict[str, Any], given: dict[str, Any]) -> str:
    """What the agent reads as the user's answer."""
    if given.get("skip"):
        return answers.SKIPPED
    if given.get("text"):
        return given["text"]
    named = set(given.get("option_ids") or [given["option_id"]])
    if len(named) > 1 and not question.get("multiple"):
        raise Invalid("This question takes one option, not several.", field="clarification_answer")
    chosen = answers.chosen_options(question, given)
    if len(chosen) < len(named):
        raise Invalid("The question has no such option.", field="clarification_answer")
    return answers.label_of(chosen)
