"""The user's answer to a clarification question, and the state that it leaves the question in."""

from typing import Any

from chat.messages.message import Message
from chat.messages.questions import ANSWER

STATES = ("open", "answered", "skipped", "ignored")
# What the agent reads in place of an answer.
SKIPPED = "I skipped this question. Go on by your own judgement."


def clarification(question: dict[str, Any], reply: Message | None) -> dict[str, Any]:
    """A question with its `state` and `answer`, given the next user message on its branch."""
    answer = None
    if reply is None:
        state = "open"
    elif reply.answer and reply.answer.get("skip"):
        state = "skipped"
    else:
        answer = _answer(question, reply) if reply.sub_type == ANSWER else None
        state = "answered" if answer else "ignored"
    return {**question, "multiple": question.get("multiple", False), "state": state, "answer": answer}


def chosen_options(question: dict[str, Any], given: dict[str, Any]) -> list[dict[str, Any]]:
    """The options that a `clarification_answer` names, in the question's order."""
    several = given.get("option_ids")
    ids = several if isinstance(several, list) else [given.get("option_id")]
    return [option for option in question["options"] if option["id"] in ids]


def label_of(options: list[dict[str, Any]]) -> str:
    labels = [option["label"] for option in options]
    return ("; " if any("," in label for label in labels) else ", ").join(labels)


def _answer(question: dict[str, Any], reply: Message) -> dict[str, Any] | None:
    if reply.answer is None:  # GitLab's answers name their option only by its label
        chosen = [option for option in question["options"] if option["label"] == reply.content]
    elif reply.answer.get("text"):
        return {"option_id": None, "label": reply.content, "text": reply.content}
    else:
        chosen = chosen_options(question, reply.answer)
    if not chosen:
        return None
    answer = {"option_id": chosen[0]["id"] if len(chosen) == 1 else None, "label": label_of(chosen)}
    if question.get("multiple"):
        answer["option_ids"] = [option["id"] for option in chosen]
    return answer
