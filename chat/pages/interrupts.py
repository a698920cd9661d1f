"""Interrupts as the page shows them: open ones below the messages, and answered ones among them."""

import json
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile, zip_longest
from typing import Any

from django.utils.functional import cached_property

from chat.messages.approvals import APPROVE, EDIT, REJECT, RESPOND, Approval, Decision, approval_in
from chat.messages.message import preview
from chat.models import Tip
from chat.models.runs import pending_step
from chat.pages.cards import Card
from chat.pages.interrupt_forms import ActionForm, as_text
from chat.pages.turn_forms import CopyForm
from chat.tree.answers import branch_answers
from chat.tree.conversation import Conversation
from checkpoints.execution.answers import Answer, InterruptRequest
from checkpoints.execution.step import PendingStep

_OUTCOMES = {APPROVE: "Approved", EDIT: "Edited", REJECT: "Rejected", RESPOND: "Responded to"}


@dataclass
class InterruptCard:
    question: InterruptRequest
    thread_ts: str  # the checkpoint that asks it
    answer: Answer | None  # on an open interrupt: the one whose run failed or was stopped

    @property
    def html_id(self) -> str:
        return f"interrupt-{self.question.id}"

    @cached_property
    def approval(self) -> Approval | None:
        return approval_in(self.question.value, self.question.schema)

    @cached_property
    def forms(self) -> list[ActionForm]:
        return self.action_forms(None)

    def action_forms(self, posted: Any) -> list[ActionForm]:
        actions = zip_longest(self.approval.actions if self.approval else [], self._decisions)
        return [
            ActionForm(action, number, earlier, posted, auto_id=f"{self.html_id}-%s")
            for number, (action, earlier) in enumerate(actions)
        ]

    @property
    def all_can_be_approved(self) -> bool:
        return all(APPROVE in form.action.allowed for form in self.forms)

    @property
    def is_text(self) -> bool:
        return isinstance(self.question.value, str)

    @property
    def text(self) -> str:
        return as_text(self.question.value)

    @property
    def earlier_text(self) -> str:
        return as_text(self.answer.answer) if self.answer and isinstance(self.answer.answer, str) else ""

    @property
    def earlier_json(self) -> str:
        return as_text(self.answer.answer) if self.answer and not self.earlier_text else ""

    @property
    def summary(self) -> str:
        """The question and its answer in one line."""
        assert self.answer
        if decisions := self._decisions:
            pairs = zip(self.forms, decisions, strict=True)
            return ", ".join(f"{_OUTCOMES[decision.kind]} {form.action.name}" for form, decision in pairs)
        return f"{preview(_words(self.question.value), 80)} → {preview(_words(self.answer.answer), 80)}"

    @property
    def remarks(self) -> list[tuple[str, str]]:
        """What the answer said besides its choices, each with a label."""
        assert self.answer
        if not self._decisions:
            return [("Answer", _words(self.answer.answer))]
        remarks = []
        for form, decision in zip(self.forms, self._decisions, strict=True):
            args = (decision.args or {}).items()
            remarks += [
                (f"New {name}", as_text(new)) for name, new in args if new != form.action.args.get(name)
            ]
            if decision.message:
                remarks.append(("Reason" if decision.kind == REJECT else "Response", decision.message))
        return remarks

    @cached_property
    def _decisions(self) -> list[Decision]:
        with suppress(ValueError):  # an outside agent may have been sent anything
            return self.approval.read(self.answer.answer) if self.approval and self.answer else []
        return []


def _words(value: Any) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def card_of(step: PendingStep, interrupt_id: str) -> InterruptCard | None:
    """For one of the step's interrupts, open or answered."""
    question = step.find(interrupt_id)
    answers = step.recorded | {each.interrupt_id: each for each in step.answers}
    return question and InterruptCard(question, step.header.thread_ts, answers.get(interrupt_id))


def _answered(answer: Answer) -> InterruptCard:
    return InterruptCard(answer.request, answer.thread_ts, answer)


def add_answers(conversation: Conversation, tip: Tip, cards: list[Card]) -> list[Card]:
    """Give each card the interrupts that were answered between its message and the next card's."""
    if cards and conversation.workflow.halted_ts:
        depths = [entry.node.depth for card in cards for entry in (card.entry, *card.folded)]
        waiting = pending_step(conversation.reader, tip.header)
        for depth, answer in branch_answers(conversation, tip, waiting, min(depths), max(depths)):
            card = next((each for each in reversed(cards) if each.entry.node.depth <= depth), cards[0])
            card.answers.append(answered := _answered(answer))
            for form in answered.forms:
                _show_decision(form, cards[cards.index(card) :])
    return cards


def _show_decision(form: ActionForm, cards: list[Card]) -> None:
    """Mark the first card's call that a decision was about, and its result if that is a card of its own."""
    if form.earlier is None:
        return
    same = (form.action.args, form.earlier.args)
    calls = (each for each in cards[0].calls if each.name == form.action.name and each.args in same)
    if call := next((each for each in calls if not each.decision), None):
        results = (each for card in takewhile(_is_result, cards[1:]) for each in card.calls)
        for each in [call, *(r for r in results if r.result and r.result.tool_call_id == call.id)]:
            each.decision, form.call = form.earlier.kind, each
        if form.earlier.args is not None:
            call.args = form.earlier.args


def _is_result(card: Card) -> bool:
    return card.entry.type == "tool"


def waiting_context(conversation: Conversation, tip: Tip, waiting: PendingStep) -> dict[str, Any]:
    """For `waiting.html` and `continue_copy.html`."""
    head = tip.header.thread_ts
    without_messages = [] if tip.depth else branch_answers(conversation, tip, waiting, 0, 0)
    return {
        "answered": [_answered(answer) for _, answer in without_messages],
        "interrupts": [
            InterruptCard(each, head, waiting.recorded.get(str(each.id))) for each in waiting.open_interrupts
        ],
        "paused_before": waiting.paused_before,
        "copy_form": CopyForm(initial={"agent": conversation.workflow.agent}),
    }
