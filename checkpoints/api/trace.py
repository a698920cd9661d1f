"""The route for the trace."""

from django.http.response import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from checkpoints.api.checkpoints import DERIVED_HELP
from checkpoints.encoding.json import plain_fields
from checkpoints.inspector import trace
from checkpoints.inspector.reconstruction import by_channel, plain_changes
from checkpoints.inspector.states import derived_values
from checkpoints.store.reader import Reader
from threadfold.errors import NotFound
from workflows.api.base import AnyJSON, AsciiJSONRenderer, JSONObject, Text, WorkflowRoutes
from workflows.api.streaming import JSONLinesRenderer, json_lines
from workflows.flags import Flag


class TraceParameters(serializers.Serializer):
    thread = serializers.RegexField(
        r"^(full|latest|[0-9]{1,30})$",
        default="full",
        error_messages={"invalid": "Use full, latest or the number of a thread group."},
    )
    head = Text(required=False, allow_blank=True)
    format = serializers.ChoiceField(["json", "jsonl"], required=False)


class TraceSerializer(serializers.Serializer):
    thread = AnyJSON(help_text='"full", or the number of the thread group.')
    thread_ts = Text(required=False)
    channel_values = JSONObject(required=False)
    derived_values = JSONObject(required=False, help_text=DERIVED_HELP)
    channel_changes = JSONObject(required=False)


class TraceViews(WorkflowRoutes):
    renderer_classes = [AsciiJSONRenderer, JSONLinesRenderer]

    @extend_schema(
        parameters=[TraceParameters],
        responses={(200, "application/json"): TraceSerializer, (200, JSONLinesRenderer.media_type): str},
    )
    def retrieve(self, request: Request, id: int) -> HttpResponseBase:
        """Every change on the way to a checkpoint, or the state at the end of a thread group."""
        asked, reader = self.parameters(TraceParameters), Reader(self.workflow, Flag.READ_TRACE)
        head = reader.head(asked.get("head"))
        as_lines = isinstance(request.accepted_renderer, JSONLinesRenderer)
        if asked["thread"] == "full":
            changes = plain_changes(reader, head)
            if as_lines:
                return json_lines(request, changes)
            return Response({"thread": "full", "channel_changes": by_channel(changes)})
        if head is None:
            raise NotFound("This workflow has no checkpoints yet.")
        if asked["thread"] != "latest":
            head = trace.end_of_group(reader, head, int(asked["thread"]))
        place = {"thread": head.current_thread, "thread_ts": head.thread_ts}
        values = plain_fields(reader.values(head))
        derived = plain_fields(derived_values(reader, [head]).get(head.pk, {}))
        if as_lines:
            lines = [{"channel": name, **place, "value": value} for name, value in values.items()]
            lines += [
                {"channel": name, **place, "value": value, "derived": True} for name, value in derived.items()
            ]
            return json_lines(request, iter(lines))
        return Response(
            {**place, "channel_values": values, **({"derived_values": derived} if derived else {})}
        )
