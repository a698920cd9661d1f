"""Threads. Each is one of the caller's own workflows, and its metadata is what was posted for it."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal

from django.http import HttpResponse
from django.utils import timezone

from chat.engine.events import temporary_threads
from chat.engine.payloads import as_json
from chat.sdk.assistants import graph_names
from chat.sdk.base import Body, Call, Limit, Object, Offset, as_id, contains, page_response, selected
from chat.sdk.callers import passes
from chat.sdk.snapshots import summary
from chat.turns.copies import hosted_copy
from checkpoints.store import rewrite
from threadfold.errors import Conflict, Invalid, NotFound
from workflows import limits
from workflows.db import rows
from workflows.db.connections import write_transaction
from workflows.models import Workflow, new_thread_id
from workflows.search import metadata
from workflows.secrets import without_secrets

_STATUSES = {"idle": "idle", "running": "busy", "input_required": "interrupted", "failed": "error"}


class Changes(Body):
    metadata: Object = {}


class NewThread(Changes):
    thread_id: str = ""
    if_exists: Literal["raise", "do_nothing"] = "raise"


class Search(Body):
    metadata: Object = {}
    values: Object = {}
    ids: list[str] | None = None
    status: Literal["idle", "busy", "interrupted", "error"] | None = None
    limit: Limit = 10
    offset: Offset = 0
    sort_by: Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"] = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: list[str] = []


def create(call: Call) -> Object:
    return _shown(call, add(call, call.body(NewThread))[0])


def get(call: Call, thread_id: str) -> Object:
    return _shown(call, find(call, thread_id))


def update(call: Call, thread_id: str) -> Object | None:
    value = {"thread_id": as_id(thread_id), "metadata": call.body(Changes).metadata}
    workflow = existing(call, thread_id, call.authorize("threads", "update", value))
    with write_transaction():
        workflow.reload(lock=True)
        patched = metadata.patched(workflow.metadata, as_json(value["metadata"]))
        workflow.set_fields(metadata=patched, updated_at=timezone.now())
    return None if call.request.headers.get("Prefer") == "return=minimal" else _shown(call, workflow)


def delete(call: Call, thread_id: str) -> None:
    find(call, thread_id, "delete").delete()


def copy(call: Call, thread_id: str) -> Object:
    source = find(call, thread_id)
    value = {"thread_id": as_id(new_thread_id()), "metadata": without_secrets(source.metadata)}
    call.authorize("threads", "create", value)
    labels = metadata.patched({}, as_json(value["metadata"]))
    if source.external is False:
        made, _ = hosted_copy(source, call.owner_id, source.agent, None, value["thread_id"])
    else:
        made = rewrite.copy(source, str(value["thread_id"]), call.owner_id)
    made.set_fields(metadata=labels, **({} if source.external is not None else {"external": None}))
    return _shown(call, made)


def search(call: Call) -> HttpResponse:
    body = call.body(Search)
    page = islice(_matching(call, body), body.offset, body.offset + body.limit)
    return page_response([_shown(call, each, body.select) for each in list(page)], body.offset, body.limit)


def count(call: Call) -> int:
    return sum(1 for _ in _matching(call, call.body(Search)))


def find(call: Call, thread_id: str, action: str = "read", /, **value: Any) -> Workflow:
    """The caller's thread, if the project's `auth` allows the action on it."""
    wanted = call.authorize("threads", action, {"thread_id": as_id(thread_id), **value})
    return existing(call, thread_id, wanted)


def existing(call: Call, thread_id: str, wanted: Any) -> Workflow:
    workflow = rows.first(Workflow, owner_id=call.owner_id, thread_id=thread_id)
    if workflow is None or not passes(_metadata(workflow), wanted):
        raise NotFound(f"There is no thread {thread_id!r}.")
    return workflow


def add(call: Call, asked: NewThread) -> tuple[Workflow, bool]:
    """The thread, and whether it is new."""
    thread_id = asked.thread_id or new_thread_id()
    if "/" in thread_id:
        raise Invalid("thread_id holds a slash, so no route could name the thread.")
    value = {"thread_id": as_id(thread_id), "metadata": dict(asked.metadata), "if_exists": asked.if_exists}
    wanted = call.authorize("threads", "create", value)
    labels = metadata.patched({}, as_json(value["metadata"]))
    agent = (
        {"agent": labels["graph_id"], "external": False}
        if labels.get("graph_id") in graph_names(call)
        else {}
    )
    workflow, is_new = Workflow.objects.for_thread(call.owner_id, thread_id, metadata=labels, **agent)
    if not is_new and (asked.if_exists == "raise" or not passes(_metadata(workflow), wanted)):
        raise Conflict(f"The thread {thread_id!r} already exists.")
    return workflow, is_new


def _matching(call: Call, body: Search) -> Iterator[Workflow]:
    value = {name: getattr(body, name) for name in ("values", "ids", "status", "limit", "offset")}
    value["metadata"] = dict(body.metadata)
    wanted = call.authorize("threads", "search", value)
    found = Workflow.objects.filter(owner=call.owner_id).exclude(pk__in=temporary_threads())
    if body.ids is not None:
        limits.check_name("ids", "".join(body.ids), None)
        found = found.filter(thread_id__in=body.ids)
    if body.status:
        found = found.filter(status__in=[ours for ours, theirs in _STATUSES.items() if theirs == body.status])
    for key, text in body.metadata.items():  # the database does the part of the test that it can
        if isinstance(text, str) and key != "graph_id":
            found = metadata.having(found, key, text)
    sign = "-" if body.sort_order == "desc" else ""
    for workflow in found.order_by(sign + body.sort_by.removeprefix("state_"), f"{sign}pk"):
        labels = _metadata(workflow)
        is_match = passes(labels, wanted) and contains(without_secrets(labels), as_json(value["metadata"]))
        if is_match and (
            not body.values or contains(as_json(summary(call, workflow)["values"]), body.values)
        ):
            yield workflow


def _metadata(workflow: Workflow) -> Object:
    """Front ends list threads by `graph_id`, and should find those that were begun on the pages too."""
    return {**({"graph_id": workflow.agent} if workflow.external is False else {}), **workflow.metadata}


def _shown(call: Call, workflow: Workflow, select: list[str] | None = None) -> Object:
    fields = {
        "thread_id": workflow.thread_id,
        "created_at": workflow.created_at,
        "updated_at": workflow.updated_at,
        "state_updated_at": workflow.updated_at,
        "metadata": without_secrets(_metadata(workflow)),
        "status": _STATUSES[workflow.status],
    }
    needs_state = not select or not {"values", "interrupts"}.isdisjoint(select)
    return selected({**fields, **(summary(call, workflow) if needs_state else {})}, select or ())
