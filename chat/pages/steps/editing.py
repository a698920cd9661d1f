"""Editing the state at a step, as a new branch, and running on from there."""

import json
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from chat.engine.edits import Edit, edit_state
from chat.engine.runs import check_hosted
from chat.pages.base import page, render
from chat.pages.steps.addresses import StepQuery, address, address_at, checkpoint_of
from chat.turns import actions as turns
from chat.turns.request import Turn, check_json
from chat.turns.settings import next_spec
from checkpoints.encoding.json import plain_fields
from checkpoints.inspector.states import LazyState
from checkpoints.store.reader import Reader
from threadfold.errors import ThreadfoldError
from workflows.limits import parse_json
from workflows.models import Workflow


class EditForm(forms.Form):
    values = forms.CharField(
        label="State, as JSON",
        help_text="A channel that you change is replaced, not added to. The others stay.",
        widget=forms.Textarea({"rows": 22, "spellcheck": "false"}),
    )
    as_node = forms.CharField(
        required=False,
        label="As if written by the node",
        help_text="The graph goes on after that node. By default, the one that made this step.",
    )

    def __init__(self, state: dict[str, Any], data: Any = None) -> None:
        super().__init__(data, initial={"values": json.dumps(state, indent=2, ensure_ascii=False)})
        self._state = state

    def clean_values(self) -> dict[str, Any]:
        """Only the channels that were changed, since JSON cannot say all that the others hold."""
        try:
            values = parse_json("The state", self.cleaned_data["values"].encode())
            check_json("The state", values)
        except ThreadfoldError as error:
            raise forms.ValidationError(str(error)) from None
        if not isinstance(values, dict):
            raise forms.ValidationError("The state must be an object with a key for each channel.")
        changed = {
            channel: value
            for channel, value in values.items()
            if channel not in self._state or json.dumps(value) != json.dumps(self._state[channel])
        }
        if not changed:
            raise forms.ValidationError("Nothing has been changed.")
        return changed


@page("GET", "POST")
def edit(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    check_hosted(workflow)
    reader = Reader(workflow)
    header = checkpoint_of(reader, {**StepQuery.of(request), "ns": ""})
    state = LazyState(reader, header)
    form = EditForm(
        plain_fields(state.values(state.channels)), request.POST if request.method == "POST" else None
    )
    if form.is_valid():
        values, as_node = form.cleaned_data["values"], form.cleaned_data["as_node"] or None
        try:
            head = edit_state(
                workflow,
                next_spec(workflow, header.thread_ts),
                Edit(values, header.thread_ts, "", as_node, replace=True),
            )
        except ThreadfoldError as error:
            form.add_error(None, str(error))
        else:
            if "run" in request.POST:
                _run(request, workflow, head)
            return redirect(address(workflow.pk, head=head))
    context = {"workflow": workflow, "form": form, "back": address_at(header)}
    return render(request, "steps/edit.html", context, 400 if form.errors else 200)


def _run(request: HttpRequest, workflow: Workflow, head: str) -> None:
    try:
        turns.start(workflow, Turn(go_on=True, resume_checkpoint_ts=head))
    except ThreadfoldError as error:
        messages.warning(request, f"The edit is saved as a new branch, but did not run. {error}")
