"""The routes for workflows."""

from datetime import datetime, timedelta
from typing import Any

import django_filters
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import QueryDict
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.utils import extend_schema, extend_schema_view, inline_serializer
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from threadfold.errors import Conflict, Invalid, Unavailable
from workflows import access
from workflows.api.base import JSONObject, Routes, Text
from workflows.api.pagination import NewestFirst, PageParameters
from workflows.conf import agent_names
from workflows.db import connections
from workflows.deleting import delete_all
from workflows.models import Workflow, new_thread_id
from workflows.search import finding, metadata
from workflows.secrets import is_secret


class WorkflowSerializer(serializers.ModelSerializer):
    thread_id = Text(required=False)
    owner = serializers.CharField(source="owner.get_username", read_only=True)
    external = serializers.BooleanField(read_only=True, help_text="Whether its agent runs elsewhere.")
    metadata = JSONObject(
        required=False, help_text="A PATCH sets the keys that it names, and null removes one."
    )

    class Meta:
        model = Workflow
        fields = [
            "id",
            "thread_id",
            "title",
            "agent",
            "status",
            "notify",
            "incremental",
            "external",
            "owner",
            "metadata",
            "created_at",
            "updated_at",
        ]
        read_only_fields = ["status"]

    def to_representation(self, instance: Workflow) -> dict[str, Any]:
        shown = super().to_representation(instance)
        return {**shown, "external": bool(instance.external), "metadata": metadata.of(instance)}

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        return {**attrs, "external": False} if "agent" in attrs else attrs

    def validate_agent(self, agent: str) -> str:
        if agent not in agent_names():
            raise serializers.ValidationError(f"Unknown agent. Choose one of: {', '.join(agent_names())}.")
        return agent

    def create(self, validated_data: dict[str, Any]) -> Workflow:
        thread_id = validated_data.pop("thread_id", None) or new_thread_id()
        validated_data["metadata"] = metadata.patched({}, validated_data.get("metadata", {}))
        workflow, created = Workflow.objects.for_thread(
            self.context["request"].user.pk, thread_id, **validated_data
        )
        if not created:
            raise Conflict(f"Workflow {workflow.pk} already has this thread_id.")
        return workflow

    def update(self, instance: Workflow, validated_data: dict[str, Any]) -> Workflow:
        if validated_data.pop("thread_id", instance.thread_id) != instance.thread_id:
            raise Invalid("thread_id cannot be changed.", field="thread_id")
        with connections.write_transaction():
            instance.reload(lock=True)  # so that two patches of different keys both stay
            validated_data["metadata"] = metadata.patched(
                instance.metadata, validated_data.get("metadata", {})
            )
            instance.set_fields(**validated_data)
        return instance


def _check_moment(moment: datetime) -> None:
    """Python takes offsets and years that a database does not."""
    if abs(moment.utcoffset() or timedelta()) > timedelta(hours=15) or not 1 < moment.year < 9999:
        raise ValidationError("Its year or its time zone is out of range.")


class WorkflowFilter(django_filters.FilterSet):
    thread_id = django_filters.CharFilter(strip=False)
    search = django_filters.CharFilter(method="filter_search", help_text="A part of the title or thread_id.")
    created_after = django_filters.IsoDateTimeFilter("created_at", "gte", validators=[_check_moment])
    created_before = django_filters.IsoDateTimeFilter("created_at", "lt", validators=[_check_moment])

    class Meta:
        model = Workflow
        fields = ["status", "agent"]

    def filter_search(self, queryset: QuerySet, name: str, text: str) -> QuerySet:
        return queryset & Workflow.objects.matching(text)


class _ByActivity(NewestFirst):
    field = "updated_at"

    def parse(self, text: str) -> datetime:
        _check_moment(moment := datetime.fromisoformat(text))
        return moment


class WordParameters(serializers.Serializer):
    q = Text(default="", allow_blank=True, help_text="Words that the workflow must all hold, on any branch.")


class ListParameters(WordParameters, PageParameters):
    shared = serializers.BooleanField(default=False, help_text="List what others share with you instead.")


@extend_schema_view(list=extend_schema(parameters=[ListParameters]))
class WorkflowViews(
    mixins.ListModelMixin,
    mixins.CreateModelMixin,
    mixins.RetrieveModelMixin,
    mixins.UpdateModelMixin,
    mixins.DestroyModelMixin,
    Routes,
):
    """Your workflows, most recently active first. `metadata.KEY=VALUE` filters the list by metadata."""

    queryset = Workflow.objects.none()
    serializer_class = WorkflowSerializer
    filter_backends = [DjangoFilterBackend]
    filterset_class = WorkflowFilter
    pagination_class = _ByActivity

    def get_queryset(self) -> QuerySet:
        visible = access.shared_with if self.parameters(ListParameters)["shared"] else access.owned_by
        return visible(self.request.user.pk).prefetch_related("owner", "search_state")

    def filter_queryset(self, queryset: QuerySet) -> QuerySet:
        query, values = self.parameters(ListParameters)["q"], metadata.asked_for(self.request.query_params)
        strict = self.action == "destroy_matching"
        found = finding.find(super().filter_queryset(queryset), query, values, strict=strict)
        if found.unindexed:
            raise Unavailable(f"{found.unindexed:,} workflows are still being indexed. Repeat the request.")
        return found.workflows

    def get_object(self) -> Workflow:
        find = access.to_read if self.action == "retrieve" else access.to_change
        return find(self.request.user.pk, self.kwargs["id"])

    @extend_schema(
        operation_id="workflows_destroy_matching",
        parameters=[WordParameters],
        filters=True,
        responses={200: inline_serializer("Deleted", {"deleted": serializers.IntegerField()})},
    )
    def destroy_matching(self, request: Request) -> Response:
        """Delete your own workflows that match the list's filters, such as `metadata.user_id=ben`."""
        _check_filters(request.query_params)
        return Response({"deleted": delete_all(self.filter_queryset(access.owned_by(request.user.pk)))})


def _check_filters(query: QueryDict) -> None:
    """The list ignores what it does not understand. A deletion that did so would take too much."""
    if not query:
        raise Invalid("Give at least one filter, such as metadata.user_id=ben.", field="filters")
    for name, values in query.lists():
        key = name.removeprefix(metadata.PREFIX)
        if name not in ("q", *WorkflowFilter.get_filters()) and key in ("", name):
            raise Invalid(f"{name!r} is not a filter.", field=name)
        if len(values) > 1 or not values[0].strip():
            raise Invalid(f"{name!r} needs exactly one value.", field=name)
        if is_secret(key):
            raise Invalid(f"{name!r} is named like a secret, and secrets cannot be searched.", field=name)
