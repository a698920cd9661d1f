"""The routes for shares."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from workflows import sharing
from workflows.api.base import Routes, validated
from workflows.api.pagination import NewestFirst, PageParameters
from workflows.models import Share


class ShareSerializer(serializers.Serializer):
    id = serializers.IntegerField(read_only=True)
    workflow = serializers.IntegerField(
        source="workflow_id",
        default=None,
        allow_null=True,
        help_text="Without it, all of your workflows are shared, future ones too.",
    )
    user = serializers.CharField(source="user_name", default="", allow_null=True, help_text="A user's name.")
    group = serializers.CharField(
        source="group_name", default="", allow_null=True, help_text="A group's name."
    )
    created_at = serializers.DateTimeField(read_only=True)

    def to_internal_value(self, data: Any) -> Any:
        # A misspelt `workflow` must not share everything.
        if isinstance(data, dict) and (unknown := data.keys() - self.fields.keys()):
            raise serializers.ValidationError({name: ["There is no such field."] for name in sorted(unknown)})
        return super().to_internal_value(data)


class ShareParameters(PageParameters):
    workflow = serializers.IntegerField(
        required=False, min_value=1, max_value=2**63 - 1, help_text="Only the shares that name this workflow."
    )


class _ByAge(NewestFirst):
    field = "id"

    def parse(self, text: str) -> int:
        return int(text)


@extend_schema_view(list=extend_schema(parameters=[ShareParameters]))
class ShareViews(mixins.ListModelMixin, Routes):
    """The shares that you have made, newest first."""

    queryset = Share.objects.none()
    serializer_class = ShareSerializer
    pagination_class = _ByAge

    def get_queryset(self) -> QuerySet:
        shares, asked = sharing.made_by(self.request.user.pk), self.parameters(ShareParameters)
        return shares.filter(workflow=asked["workflow"]) if "workflow" in asked else shares

    @extend_schema(responses={200: ShareSerializer, 201: ShareSerializer})
    def create(self, request: Request) -> Response:
        """Let a user or a group read. A share that exists already is given again, with 200."""
        asked = validated(ShareSerializer, request.data)
        share, is_new = sharing.start(
            request.user.pk, asked["workflow_id"], user=asked["user_name"], group=asked["group_name"]
        )
        return Response(ShareSerializer(share).data, 201 if is_new else 200)

    def destroy(self, request: Request, id: int) -> Response:
        """End a share, and the event streams that it allowed."""
        sharing.end(request.user.pk, id)
        return Response(status=204)
