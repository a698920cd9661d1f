"""The routes that start, follow and stop an agent's turn."""

import hashlib
import json
import uuid
from dataclasses import replace
from typing import Any

from django.http import StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from chat.api import turn_shapes
from chat.api.attachments import with_attachments
from chat.api.reading import ReadingViews
from chat.engine import lifecycle, runs
from chat.engine.edits import Edit, edit_state
from chat.live import sse
from chat.live.viewers import Viewer
from chat.models import Run
from chat.turns import actions as turns
from chat.turns.request import Turn
from chat.turns.settings import next_spec
from workflows.api.base import AsciiJSONRenderer, WorkflowRoutes, validated

_STARTED = {200: turn_shapes.RunSerializer, 202: turn_shapes.RunSerializer}
_KEY = OpenApiParameter(
    "Idempotency-Key",
    str,
    OpenApiParameter.HEADER,
    description="A request that is sent again with it acts once.",
)


class TurnViews(ReadingViews):
    @extend_schema(
        request=turn_shapes.TurnSerializer, parameters=[turn_shapes.WaitParameters, _KEY], responses=_STARTED
    )
    def send(self, request: Request, id: int) -> Response:
        """Start a turn: send, edit or retry a message, regenerate a reply, answer, or go on."""
        wait = self.parameters(turn_shapes.WaitParameters)["wait"]
        turn = Turn(**validated(turn_shapes.TurnSerializer, request.data))
        turn.key, turn.digest = _key_and_digest(request)
        if isinstance(turn.content, list):
            turn.content = with_attachments(request.user.pk, turn.content)
        return _started(turns.start(self.workflow, turn), wait)

    @extend_schema(
        request=turn_shapes.StateEditSerializer,
        parameters=[_KEY],
        responses={201: turn_shapes.EditedStateSerializer},
    )
    def edit_state(self, request: Request, id: int) -> Response:
        """Edit a hosted agent's state, as a new branch. A turn with `continue` runs on from it."""
        given = validated(turn_shapes.StateEditSerializer, request.data)
        edit = Edit(
            given["values"],
            given.get("resume_checkpoint_ts"),
            given.get("checkpoint_ns", ""),
            given.get("as_node"),
        )
        key, digest = _key_and_digest(request)
        spec = replace(next_spec(self.workflow, edit.checkpoint_id), request_digest=digest)
        head = edit_state(self.workflow, spec, edit, key)
        return Response({"head": head}, 201)

    @extend_schema(responses=turn_shapes.RunSerializer)
    def run(self, request: Request, id: int, run_id: uuid.UUID) -> Response:
        """One run."""
        return Response(_as_json(lifecycle.get(self.workflow, run_id)))

    @extend_schema(request=None, responses=turn_shapes.RunSerializer)
    def cancel(self, request: Request, id: int, run_id: uuid.UUID) -> Response:
        """Stop a run. One that has ended stays as it is."""
        lifecycle.cancel(lifecycle.get(self.workflow, run_id))
        return Response(_as_json(lifecycle.get(self.workflow, run_id)))

    @extend_schema(request=None, parameters=[turn_shapes.WaitParameters, _KEY], responses=_STARTED)
    def retry(self, request: Request, id: int, run_id: uuid.UUID) -> Response:
        """Start a new run from where a failed or cancelled one stopped."""
        wait = self.parameters(turn_shapes.WaitParameters)["wait"]
        return _started(
            runs.retry(self.workflow, lifecycle.get(self.workflow, run_id), *_key_and_digest(request)), wait
        )


def _key_and_digest(request: Request) -> tuple[uuid.UUID | None, str]:
    """The id of the run that an `Idempotency-Key` stands for, and a digest of the request."""
    key = request.headers.get("Idempotency-Key")
    if not key:
        return None, ""
    sent = json.dumps([request.path, request.data], sort_keys=True).encode()
    return uuid.uuid5(uuid.NAMESPACE_URL, f"{request.user.pk}:{key}"), hashlib.sha256(sent).hexdigest()[:16]


def _as_json(run: Run) -> dict[str, Any]:
    repeats = [each.as_json() for each in runs.would_repeat(run.workflow, run)]
    return sse.run_as_json(run) | ({"would_repeat": repeats} if repeats else {})


def _started(run: Run, wait: bool) -> Response:
    run = lifecycle.wait(run) if wait else run  # still active if the server stops first
    return Response(_as_json(run), 202 if run.active else 200)


class _EventRenderer(AsciiJSONRenderer):
    """Lets `Accept: text/event-stream` through DRF. The view writes the events."""

    media_type = "text/event-stream"
    format = "sse"


class EventViews(WorkflowRoutes):
    renderer_classes = [_EventRenderer, AsciiJSONRenderer]

    @extend_schema(
        parameters=[turn_shapes.EventParameters], responses={(200, _EventRenderer.media_type): str}
    )
    def events(self, request: Request, id: int) -> StreamingHttpResponse:
        """Server-sent events: `token`, `message`, `step` and `status`. `Last-Event-ID` replays messages."""
        last = request.headers.get("Last-Event-ID") or request.query_params.get("last_event_id")
        if last:
            cursor = sse.parse_cursor(
                validated(turn_shapes.EventParameters, {"last_event_id": last})["last_event_id"]
            )
        else:
            cursor = sse.current_cursor(self.workflow)
        viewer = Viewer.of(request, self.workflow)
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        return StreamingHttpResponse(
            sse.Stream(viewer, cursor).events(), _EventRenderer.media_type, headers=headers
        )
