"""The routes that start, follow and stop an agent's turn."""

import uuid

from django.http import StreamingHttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from chat.api import turn_shapes
from chat.api.attachments import with_attachments
from chat.api.reading import ReadingViews
from chat.engine import lifecycle
from chat.live import sse
from chat.live.viewers import Viewer
from chat.models import Run
from chat.turns import actions as turns
from chat.turns import edits
from chat.turns.request import Turn
from workflows.api.base import AsciiJSONRenderer, WorkflowRoutes, validated

_STARTED = {200: turn_shapes.RunSerializer, 202: turn_shapes.RunSerializer}


class TurnViews(ReadingViews):
    @extend_schema(
        request=turn_shapes.TurnSerializer, parameters=[turn_shapes.WaitParameters], responses=_STARTED
    )
    def send(self, request: Request, id: int) -> Response:
        """Start a turn: send, edit or retry a message, regenerate a reply, answer, or go on."""
        wait = self.parameters(turn_shapes.WaitParameters)["wait"]
        turn = Turn(**validated(turn_shapes.TurnSerializer, request.data))
        if isinstance(turn.content, list):
            turn.content = with_attachments(request.user.pk, turn.content)
        return _started(turns.start(self.workflow, turn), wait)

    @extend_schema(
        request=turn_shapes.StateEditSerializer, responses={201: turn_shapes.EditedStateSerializer}
    )
    def edit_state(self, request: Request, id: int) -> Response:
        """Edit a hosted agent's state, as a new branch. A turn with `continue` runs on from it."""
        edit = validated(turn_shapes.StateEditSerializer, request.data)
        head = edits.edit_state(
            self.workflow, edit["values"], edit.get("resume_checkpoint_ts"), edit.get("as_node")
        )
        return Response({"head": head}, 201)

    @extend_schema(responses=turn_shapes.RunSerializer)
    def run(self, request: Request, id: int, run_id: uuid.UUID) -> Response:
        """One run."""
        return Response(sse.run_as_json(lifecycle.get(self.workflow, run_id)))

    @extend_schema(request=None, responses=turn_shapes.RunSerializer)
    def cancel(self, request: Request, id: int, run_id: uuid.UUID) -> Response:
        """Stop a run. One that has ended stays as it is."""
        lifecycle.end(lifecycle.get(self.workflow, run_id), Run.Status.CANCELLED)
        return Response(sse.run_as_json(lifecycle.get(self.workflow, run_id)))

    @extend_schema(request=None, parameters=[turn_shapes.WaitParameters], responses=_STARTED)
    def retry(self, request: Request, id: int, run_id: uuid.UUID) -> Response:
        """Start a new run from where a failed or cancelled one stopped."""
        wait = self.parameters(turn_shapes.WaitParameters)["wait"]
        return _started(turns.retry(self.workflow, lifecycle.get(self.workflow, run_id)), wait)


def _started(run: Run, wait: bool) -> Response:
    run = lifecycle.wait(run) if wait else run  # still active if the server stops first
    return Response(sse.run_as_json(run), 202 if run.active else 200)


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
