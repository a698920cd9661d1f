"""The address of one value of a step, which gives a page of its contents or a download."""

import json
from collections.abc import Callable
from itertools import chain
from typing import Any

from django import forms
from django.http import HttpResponse

from checkpoints.encoding.json import plain_fields, plain_item
from checkpoints.execution.tasks import Task
from checkpoints.inspector import steps
from checkpoints.inspector.differences import place
from checkpoints.inspector.drawing import folds
from checkpoints.inspector.states import LazyState
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from threadfold.errors import NotFound
from workflows.limits import storable

Address = Callable[..., str]  # gives the address of one checkpoint's values, with the fields of a `ValueForm`


def count_field() -> forms.IntegerField:
    return forms.IntegerField(required=False, min_value=0, max_value=10**9)


class ValueForm(forms.Form):
    """`path` leads into the state, into one side of a `difference`, or into a `task` that has this id."""

    difference = count_field()
    side = forms.ChoiceField(required=False, choices=[("old", "old"), ("new", "new")])
    task = forms.CharField(required=False, strip=False)
    path = forms.JSONField(required=False)
    offset = count_field()
    download = forms.BooleanField(required=False)

    def clean_path(self) -> list[str | int]:
        path = self.cleaned_data["path"] or []
        if not isinstance(path, list) or not all(type(key) in (str, int) for key in path):
            raise forms.ValidationError("This must be a list of keys and positions.")
        return path


def locator(address: Address, **root: Any) -> folds.Locate:
    def locate(path: list[Any], **query: Any) -> str:
        given = {**root, "path": path and json.dumps(path), **query}
        return address(**{name: value for name, value in given.items() if value})

    return locate


def contents(reader: Reader, header: CheckpointHeader, query: dict[str, Any], address: Address) -> folds.Fold:
    locate = locator(address, **{name: query[name] for name in ("difference", "side", "task")})
    path = query["path"]
    label = place(tuple(path)) if path else "Value"
    return folds.contents(label, _find(reader, header, query), path, locate, query["offset"] or 0)


def download(reader: Reader, header: CheckpointHeader, query: dict[str, Any]) -> HttpResponse:
    data = _find(reader, header, query)
    if isinstance(data, str):
        text, kind, suffix = storable(data), "text/plain; charset=utf-8", "txt"
    else:
        text, kind, suffix = json.dumps(data, indent=2), "application/json", "json"
    name = f"workflow-{header.workflow_id}-{'value' if query['path'] else 'state'}.{suffix}"
    return HttpResponse(text, kind, headers={"Content-Disposition": f'attachment; filename="{name}"'})


def task_values(task: Task) -> dict[str, Any]:
    """The `argument` that a `Send` gave a task, the `question` that it asked last, and its `result`."""
    values = {}
    if task.send is not None:
        values["argument"] = task.calls[0].args if len(task.calls) == 1 else task.argument
    if task.interrupts:
        asked = [each["value"] for each in task.interrupts]
        values["question"] = asked[0] if len(asked) == 1 else asked
    if task.finished:
        values["result"] = {
            channel: plain_item(items[0]) if len(items) == 1 else list(map(plain_item, items))
            for channel, items in steps.output_of(task).items()
        }
    return values


def _find(reader: Reader, header: CheckpointHeader, query: dict[str, Any]) -> Any:
    path = query["path"]
    try:
        if query["difference"]:
            step, _ = steps.read_step(reader, header)
            difference = list(chain(*step.changes.values()))[query["difference"] - 1]
            data = difference.old if query["side"] == "old" else difference.new
        elif query["task"]:
            [step] = steps.read_steps(reader, [header])
            data = task_values({task.id: task for task in (*step.made_by, *step.next_tasks)}[query["task"]])
        else:
            state = LazyState(reader, header)
            data = plain_fields(state.values(path[:1] or state.channels))
        for key in path:
            data = data[key]
    except (LookupError, TypeError):
        raise NotFound("This step has no such value.") from None
    return data
