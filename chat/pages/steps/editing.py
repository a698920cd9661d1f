"""Editing the state at a step, as a new branch, and running on from there."""

import json
from typing import Any, NamedTuple

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from langgraph.constants import END
from langgraph.pregel import Pregel

from chat.engine.edits import Edit, edit_state, editable_graph
from chat.engine.errors import NotResumable
from chat.engine.runs import check_hosted
from chat.engine.threads import graph_of
from chat.pages.base import page, render
from chat.pages.steps.addresses import StepQuery, address, address_at, checkpoint_of
from chat.turns import actions as turns
from chat.turns.request import Turn, check_json
from chat.turns.settings import next_spec
from checkpoints.encoding.json import plain_fields
from checkpoints.inspector import lineages
from checkpoints.inspector.states import LazyState
from checkpoints.internals.graphs import subgraph_at
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from threadfold.errors import Conflict, ThreadfoldError
from workflows.limits import parse_json
from workflows.models import Workflow


class EditForm(forms.Form):
    values = forms.CharField(
        label="State, as JSON",
        help_text="A channel that you change is replaced, not added to. The others stay.",
        widget=forms.Textarea({"rows": 22, "spellcheck": "false"}),
    )
    as_node = forms.ChoiceField(
        required=False,
        label="as_node",
        error_messages={"invalid_choice": "The agent has no such node."},
        help_text="The graph goes on as if this node had written the edit, and so follows that node’s edges.",
    )

    def __init__(self, state: dict[str, Any], graph: Pregel, data: Any = None) -> None:
        initial = {"values": json.dumps(state, indent=2, ensure_ascii=False)}
        super().__init__(data, initial=initial, label_suffix="")
        self._state, self._channels = state, graph.channels
        choices = [
            ("", "None: what was to run next still runs next"),
            *((node, node) for node in (*graph.nodes, END)),
        ]
        self.fields["as_node"].choices = choices  # type: ignore[attr-defined]

    def clean_values(self) -> dict[str, Any]:
        """Only the channels that were changed, since JSON cannot say all that the others hold."""
        try:
            values = parse_json("The state", self.cleaned_data["values"].encode())
            check_json("The state", values)
        except ThreadfoldError as error:
            raise forms.ValidationError(str(error)) from None
        if not isinstance(values, dict):
            raise forms.ValidationError("The state must be an object with a key for each channel.")
        removed = [channel for channel in self._state if channel not in values]
        if removed and values.keys() <= {
            *self._channels,
            *self._state,
        }:  # else the edit names the unknown one
            raise forms.ValidationError(
                f"LangGraph cannot remove a channel, and {', '.join(removed)[:200]} would stay as it is. "
                "Put it back, and give it an empty value such as null or []."
            )
        changed = {
            channel: value
            for channel, value in values.items()
            if channel not in self._state or json.dumps(value) != json.dumps(self._state[channel])
        }
        if not changed:
            raise forms.ValidationError("Nothing has been changed.")
        return changed


class Refusal(NamedTuple):
    reason: str
    instead: str = ""  # the address of the nearest step that can be edited


def why_not_editable(reader: Reader, header: CheckpointHeader) -> Refusal | None:
    workflow = reader.workflow
    try:
        check_hosted(workflow)
        with graph_of(workflow, next_spec(workflow)) as graph:
            try:
                editable_graph(graph, header.checkpoint_ns)
            except NotResumable as error:
                outer = [c for c in lineages.callers(reader, header) if subgraph_at(graph, c.checkpoint_ns)]
                return Refusal(str(error), address_at(outer[-1]) if outer else "")
    except Conflict as error:
        return Refusal(str(error))
    return None


@page("GET", "POST")
def edit(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    check_hosted(workflow)
    reader = Reader(workflow)
    header = checkpoint_of(reader, StepQuery.of(request))
    state, namespace = LazyState(reader, header), header.checkpoint_ns
    spec = next_spec(workflow, [*lineages.callers(reader, header), header][0].thread_ts)
    shown, posted = (
        plain_fields(state.values(state.channels)),
        request.POST if request.method == "POST" else None,
    )
    with graph_of(workflow, spec) as graph:
        form = EditForm(shown, editable_graph(graph, namespace), posted)
    if form.is_valid():
        values, as_node = form.cleaned_data["values"], form.cleaned_data["as_node"] or None
        try:
            head = edit_state(
                workflow, spec, Edit(values, header.thread_ts, namespace, as_node, replace=True)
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
