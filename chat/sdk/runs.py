"""Runs: starting, listing and cancelling them. `streams` has the responses that follow one."""

import uuid
from typing import Annotated, Any, Literal

import orjson
from django.http import HttpResponseBase
from pydantic import BeforeValidator

from chat.engine import lifecycle
from chat.engine.spec import RunSpec
from chat.models import Assistant, Run
from chat.sdk import streams, threads
from chat.sdk.base import Body, Call, Limit, NotSupported, Object, Offset, json_response, selected
from chat.sdk.starting import Mode, NewRun, start
from workflows.secrets import without_secrets

_STATUSES = {
    "queued": "pending",
    "running": "running",
    "succeeded": "success",
    "failed": "error",
    "cancelled": "interrupted",
}


def _flattened(values: list[str]) -> list[Any]:
    """The Python SDK repeats a parameter for each item of a list, and the JavaScript SDK sends JSON."""
    return [item for each in values if each for item in (orjson.loads(each) if each[0] == "[" else [each])]


class Listing(Body):
    limit: Limit = 10
    offset: Offset = 0
    status: Literal["pending", "running", "success", "error", "timeout", "interrupted"] | None = None
    select: Annotated[list[str], BeforeValidator(_flattened)] = []


class Joining(Body):
    stream_mode: Annotated[list[Mode], BeforeValidator(_flattened)] = []
    cancel_on_disconnect: bool = False


class Cancelling(Body):
    action: Literal["interrupt", "rollback"] = "interrupt"
    wait: bool = False


def create(call: Call, thread_id: str | None = None) -> HttpResponseBase:
    run = start(call, thread_id, call.body(NewRun))
    return json_response(_shown(run), headers={"Content-Location": streams.address(run)})


def stream(call: Call, thread_id: str | None = None) -> HttpResponseBase:
    asked = call.body(NewRun)
    return streams.of_events(start(call, thread_id, asked), cancels=asked.on_disconnect == "cancel")


def wait(call: Call, thread_id: str | None = None) -> HttpResponseBase:
    asked = call.body(NewRun)
    if "stream_mode" not in asked.model_fields_set:
        asked.stream_mode = []
    return streams.of_result(call, start(call, thread_id, asked), cancels=asked.on_disconnect == "cancel")


def join(call: Call, thread_id: str, run_id: uuid.UUID) -> HttpResponseBase:
    run, cancels = _joined(call, thread_id, run_id)
    return streams.of_result(call, run, cancels=cancels)


def join_stream(call: Call, thread_id: str, run_id: uuid.UUID) -> HttpResponseBase:
    run, cancels = _joined(call, thread_id, run_id)
    modes = call.query(Joining, lists=["stream_mode"]).stream_mode
    return streams.of_events(run, call.request.headers.get("Last-Event-ID", ""), modes, cancels=cancels)


def get(call: Call, thread_id: str, run_id: uuid.UUID) -> Object:
    return _shown(_find(call, thread_id, run_id))


def listing(call: Call, thread_id: str) -> list[Object]:
    asked = call.query(Listing, lists=["select"])
    statuses = [ours for ours, theirs in _STATUSES.items() if asked.status in (None, theirs)]
    found = threads.find(call, thread_id).runs.filter(status__in=statuses).order_by("-created_at")
    return [selected(_shown(run), asked.select) for run in found[asked.offset : asked.offset + asked.limit]]


def cancel(call: Call, thread_id: str, run_id: uuid.UUID) -> HttpResponseBase | None:
    """There is nothing to wait for, since a cancelled run can store nothing more."""
    asked = call.query(Cancelling)
    if asked.action == "rollback":
        raise NotSupported("the action `rollback`", "Use `interrupt`, which keeps the stopped run's steps.")
    lifecycle.cancel(_to_cancel(call, thread_id, run_id))
    return None if asked.wait else json_response(None, 202)


def _find(call: Call, thread_id: str, run_id: uuid.UUID) -> Run:
    return lifecycle.get(threads.find(call, thread_id, run_id=run_id), run_id)


def _to_cancel(call: Call, thread_id: str, run_id: uuid.UUID) -> Run:
    return lifecycle.get(threads.find(call, thread_id, "update", action="interrupt", metadata={}), run_id)


def _joined(call: Call, thread_id: str, run_id: uuid.UUID) -> tuple[Run, bool]:
    """The run, and whether it is to be cancelled if the client leaves."""
    run = _find(call, thread_id, run_id)
    cancels = call.query(Joining, lists=["stream_mode"]).cancel_on_disconnect
    return _to_cancel(call, thread_id, run_id) if cancels else run, cancels


def _shown(run: Run) -> Object:
    spec = RunSpec.of(run)
    return {
        "run_id": run.pk,
        "thread_id": run.workflow.thread_id,
        "assistant_id": spec.assistant_id or Assistant.default_id(spec.graph),
        "created_at": run.created_at,
        "updated_at": run.heartbeat_at,
        "status": _STATUSES[run.status],
        "metadata": without_secrets(spec.metadata),
        "kwargs": without_secrets({"config": spec.config, "context": spec.context}),
        "multitask_strategy": spec.strategy,
    }
