"""The routes for steps."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from checkpoints.encoding.json import plain_fields
from checkpoints.inspector import steps
from checkpoints.store.reader import Reader
from threadfold.errors import NotFound
from workflows.api.base import AnyJSON, JSONObject, Text, WorkflowRoutes
from workflows.api.pagination import NewestFirst, PageSize


class StepsParameters(PageSize):
    head = Text(
        required=False, allow_blank=True, help_text="The path's last checkpoint. Default: the newest."
    )
    checkpoint_ns = Text(default="", allow_blank=True)
    channel = Text(required=False, allow_blank=True, help_text="Only the steps that changed this channel.")


class StepParameters(serializers.Serializer):
    thread_ts = Text()
    checkpoint_ns = Text(default="", allow_blank=True)


class StepErrorSerializer(serializers.Serializer):
    node = Text(allow_blank=True)
    message = Text(allow_blank=True)


class StepInterruptSerializer(serializers.Serializer):
    id = AnyJSON()
    value = AnyJSON()
    node = Text(allow_blank=True)


class StepSerializer(serializers.Serializer):
    thread_ts = Text()
    parent_ts = Text(allow_null=True)
    step = serializers.IntegerField(allow_null=True)
    created_at = serializers.DateTimeField(allow_null=True)
    source = Text(allow_null=True, allow_blank=True)  # type: ignore[assignment]
    nodes = serializers.ListField(child=Text(), help_text="Those whose writes made this state.")
    changes = serializers.ListField(child=Text(), help_text="The channels whose value differs from before.")
    writers = serializers.DictField(
        child=serializers.ListField(child=Text()), help_text="By channel, those of `nodes` that wrote to it."
    )
    errors = StepErrorSerializer(many=True, help_text="Of the tasks that started from it.")  # type: ignore[assignment]
    interrupts = StepInterruptSerializer(many=True, help_text="Of the same tasks, answered or not.")
    subgraphs = serializers.ListField(child=Text(), help_text="The namespaces that `nodes` ran.")
    next_subgraphs = serializers.ListField(child=Text(), help_text="Those of the tasks that started from it.")


class DifferenceSerializer(serializers.Serializer):
    path = serializers.ListField(child=AnyJSON(), help_text="A channel, then keys and positions.")
    kind = serializers.ChoiceField(["added", "removed", "changed"])
    old = AnyJSON()
    new = AnyJSON()
    line = serializers.IntegerField(allow_null=True, help_text="In a text, where `old` and `new` begin.")


class StepDetailSerializer(StepSerializer):
    state = JSONObject()
    derived = serializers.ListField(child=Text(), help_text="The channels worked out from their writes.")
    differences = DifferenceSerializer(many=True)


class StepViews(WorkflowRoutes):
    pagination_class = NewestFirst  # gives the schema its shape of a page

    @extend_schema(parameters=[StepsParameters], responses=StepSerializer(many=True))
    def list(self, request: Request, id: int) -> Response:
        """The steps on the path to a checkpoint, newest first."""
        asked, reader = self.parameters(StepsParameters), Reader(self.workflow)
        namespace = asked["checkpoint_ns"]
        head = reader.get(asked["head"], namespace) if asked.get("head") else reader.find(None, namespace)
        if head is None and namespace:
            raise NotFound("This workflow has no checkpoint in that checkpoint_ns.")
        under = (asked["channel"],) if asked.get("channel") else ()
        found, rest = steps.page(reader, head, asked["page_size"], under=under) if head else ([], None)
        following = rest and replace_query_param(request.build_absolute_uri(), "head", rest.thread_ts)
        return Response({"results": [_shown(step) for step in found], "next": following})

    @extend_schema(parameters=[StepParameters], responses=StepDetailSerializer)
    def by_thread_ts(self, request: Request, id: int) -> Response:
        """One step, with its state and what differs from the state before."""
        asked, reader = self.parameters(StepParameters), Reader(self.workflow)
        step, transition = steps.read_step(reader, reader.get(asked["thread_ts"], asked["checkpoint_ns"]))
        state = transition.after
        details = {
            "state": plain_fields(state.values(state.channels)),
            "derived": state.derived,
            "differences": [each._asdict() for change in step.changes.values() for each in change],
        }
        return Response({**_shown(step), **details})


def _shown(step: steps.Step) -> dict[str, Any]:
    return {
        "thread_ts": step.header.thread_ts,
        "parent_ts": step.header.parent_ts,
        "step": step.number,
        "created_at": step.created_at,
        "source": step.source,
        "nodes": step.nodes,
        "changes": list(step.changes),
        "writers": step.writers,
        "errors": step.errors,
        "interrupts": step.interrupts,
        "subgraphs": step.subgraphs,
        "next_subgraphs": step.next_subgraphs,
    }
