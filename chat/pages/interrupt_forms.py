"""The forms that answer an interrupt: one for an approval, and one for any other question."""

import json
from typing import Any

from django import forms

from chat.messages.approvals import APPROVE, EDIT, REJECT, RESPOND, Action, Decision
from chat.pages.cards import Call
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

    def __init__(
        self, action: Action, number: int, earlier: Decision | None, data: Any = None, **options: Any
    ) -> None:
        """It starts from the `earlier` decision, if there was one."""
        initial = {"decision": earlier.kind, "message": earlier.message} if earlier else {}
        super().__init__(data, prefix=f"action{number}", initial=initial, **options)
        self.action, self.earlier = action, earlier
        self.call: Call | None = None  # the one in the chat that the earlier decision was about
        self._args = earlier.args if earlier and earlier.args is not None else action.args
        self.fields["decision"] = forms.ChoiceField(
            label=f"The decision on {action.name}",
            choices=[(kind, CHOICES[kind]) for kind in action.allowed],
            widget=forms.RadioSelect({"data-draft": True}),
        )
        for position, (name, value) in enumerate(self._args.items()):
            hint = "" if isinstance(value, str) else "JSON"
            self.fields[f"argument{position}"] = TypedText(label=name, initial=as_text(value), help_text=hint)

    @property
    def requested(self) -> list[tuple[str, str]]:
        return [(name, as_text(value)) for name, value in self.action.args.items()]

    @property
    def arguments(self) -> list[forms.BoundField]:
        return [self[f"argument{position}"] for position in range(len(self._args))]

    def decision(self) -> Decision:
        given = self.checked()
        kind, message, args = given["decision"], given["message"].strip(), {**self._args, **self._edits()}
        shows_arguments = any(field.html_name in self.data for field in self.arguments)
        if kind == APPROVE and shows_arguments and args != self.action.args:
            raise Invalid(f"You changed the arguments of {self.action.name}. Choose Edit to use them.")
        if kind == RESPOND and not message:
            raise Invalid("The response is empty.")
        if kind == EDIT:
            return Decision(kind, args)
        return Decision(kind, message="" if kind == APPROVE else message)

    def _edits(self) -> dict[str, Any]:
        """The arguments that were changed. The others keep their exact values, which a text box may not."""
        edits = {}
        for field, (name, value) in zip(self.arguments, self._args.items(), strict=True):
            typed = self.cleaned_data[field.name]
            if field.html_name in self.data and typed != field.initial:
                edits[name] = (
                    typed if isinstance(value, str) else parse_json(f"The argument {name}", typed.encode())
                )
        return edits


def as_text(value: Any) -> str:
    """A value as a text box holds it."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
    return storable(text).replace("\r\n", "\n").replace("\r", "\n")
