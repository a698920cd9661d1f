"""The addresses of the Steps view. Each holds all that the page shows, so it needs no script."""

from functools import partial
from typing import Any

from django import forms
from django.urls import reverse

from chat.pages.queries import Query
from checkpoints.inspector.drawing.folds import Locate
from checkpoints.inspector.drawing.values import Address, count_field, locator
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from threadfold.errors import NotFound


def text_field() -> forms.CharField:
    return forms.CharField(required=False, strip=False)


class StepQuery(Query):
    """Names one checkpoint: by default, the newest of the top level."""

    at = text_field()
    ns = text_field()


class TimelineQuery(StepQuery):
    within = text_field()  # the namespace whose steps are listed
    head = text_field()  # a checkpoint of the branch, which is followed to its end
    start = text_field()  # the newest step on this page
    channel = text_field()
    key = text_field()  # of that channel, such as a file's name
    skip = count_field()  # differences
    open = forms.Field(required=False, widget=forms.MultipleHiddenInput)  # namespaces shown in place
    shut = forms.Field(required=False, widget=forms.MultipleHiddenInput)


def checkpoint_of(reader: Reader, query: dict[str, Any]) -> CheckpointHeader:
    header = reader.find(query["at"], query["ns"])
    if header is None:
        raise NotFound("This workflow has no such step.")
    return header


def address(workflow_id: int, name: str = "steps", /, **query: Any) -> str:
    given = {key: value for key, value in query.items() if value}
    return reverse(name, args=[workflow_id], query=given)


def address_at(header: CheckpointHeader, name: str = "steps", /, **query: Any) -> str:
    return address(header.workflow_id, name, **{**query, "at": header.thread_ts, "ns": header.checkpoint_ns})


def values_of(header: CheckpointHeader) -> Address:
    return partial(address_at, header, "step_value")


def state_of(header: CheckpointHeader) -> Locate:
    return locator(values_of(header))
