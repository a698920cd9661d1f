"""The forms that answer an interrupt: one for an approval, and one for any other question."""

import json
from typing import Any

from django import forms

from chat.messages.approvals import APPROVE, EDIT, REJECT, RESPOND, Action, Approval, Decision
from chat.pages.turn_forms import PostedForm, TypedText
from threadfold.errors import Invalid
from workflows.limits import parse_json, storable

CHOICES = {APPROVE: "Approve", EDIT: "Edit", REJECT: "Reject", RESPOND: "Respond"}


class InterruptForm(PostedForm):
    """Which interrupt is being answered."""

    interrupt = forms.CharField()
    change = forms.BooleanField(required=False)  # it has an answer, and this one makes a branch


class ValueForm(PostedForm):
    """Has one of its fields."""

    text = TypedText(label="The answer")
    boolean = forms.NullBooleanField(widget=forms.HiddenInput)
    json = TypedText(label="The JSON")

    def answer(self) -> Any:
        given = self.checked()
        answer = given["boolean"]
        if given["json"].strip():
            answer = parse_json("The answer", given["json"].encode())
        elif given["text"].strip():
            answer = given["text"]
        if answer is None:
            raise Invalid("The answer is empty.")
        return answer


class ActionForm(PostedForm):
    """The decision on one action of an approval. It has a field for each of the action's arguments."""

    message = TypedText(label="The reason")

    def __init__(self, action: Action, number: int, data: Any = None, **options: Any) -> None:
        super().__init__(data, prefix=f"action{number}", **options)
        self.action = action
        self.fields["decision"] = forms.ChoiceField(
            label=f"The decision on {action.name}",
            choices=[(kind, CHOICES[kind]) for kind in action.allowed],
            widget=forms.RadioSelect,
        )
        for position, (name, value) in enumerate(action.args.items()):
            hint = "" if isinstance(value, str) else "JSON"
            self.fields[f"argument{position}"] = TypedText(label=name, initial=as_text(value), help_text=hint)

    @property
    def arguments(self) -> list[forms.BoundField]:
        return [self[f"argument{position}"] for position in range(len(self.action.args))]

    def decision(self) -> Decision:
        given = self.checked()
        kind, message, edits = given["decision"], given["message"].strip(), self._edits()
        if kind == APPROVE and edits:
            raise Invalid(f"You changed the arguments of {self.action.name}. Choose Edit to use them.")
        if kind == RESPOND and not message:
            raise Invalid("The response is empty.")
        if kind == EDIT:
            return Decision(kind, {**self.action.args, **edits})
        return Decision(kind, message="" if kind == APPROVE else message)

    def _edits(self) -> dict[str, Any]:
        """The arguments that were changed. The others keep their exact values, which a text box may not."""
        edits = {}
        for field, (name, value) in zip(self.arguments, self.action.args.items(), strict=True):
            typed = self.cleaned_data[field.name]
            if field.html_name in self.data and typed != field.initial:
                edits[name] = (
                    typed if isinstance(value, str) else parse_json(f"The argument {name}", typed.encode())
                )
        return edits


def posted_value(approval: Approval | None, posted: Any) -> Any:
    """The value that resumes the graph."""
    if approval is None:
        return ValueForm(posted).answer()
    actions = enumerate(approval.actions)
    return approval.answer([ActionForm(action, number, posted).decision() for number, action in actions])


def as_text(value: Any) -> str:
    """A value as a text box holds it."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
    return storable(text).replace("\r\n", "\n").replace("\r", "\n")
