"""The routes that read and post checkpoints."""

import base64
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import django_filters
from django.db.models import QuerySet
from django_filters.rest_framework import DjangoFilterBackend
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from checkpoints.api import posting
from checkpoints.encoding.json import plain_fields, plain_item
from checkpoints.inspector.states import derived_values
from checkpoints.models import CheckpointHeader, lineage_of
from checkpoints.store.reader import Reader
from threadfold.records import Write
from threadfold.values import State, size_of, typed
from workflows.api.base import AnyJSON, JSONObject, Text, WorkflowRoutes, validated
from workflows.api.pagination import NewestFirst, PageParameters

_BYTES_PER_PAGE = 64 * 2**20
DERIVED_HELP = "The `DeltaChannel`s that are between snapshots, worked out from their writes. Absent if none."


class HeaderSerializer(serializers.Serializer):
    thread_ts = Text()
    parent_ts = Text(allow_null=True)
    checkpoint_ns = Text(allow_blank=True)
    current_thread = serializers.IntegerField()
    channel_keys = serializers.ListField(child=Text(), allow_null=True)


class WriteSerializer(posting.PostedWriteSerializer):
    value = AnyJSON()


class CheckpointSerializer(HeaderSerializer):
    source = serializers.ChoiceField(["blobs", "legacy"])  # type: ignore[assignment]
    metadata = JSONObject()
    checkpoint = JSONObject()
    derived_values = JSONObject(required=False, help_text=DERIVED_HELP)
    checkpoint_writes = WriteSerializer(many=True)


class ChannelParameters(serializers.Serializer):
    channels = Text(required=False, allow_blank=True, help_text="Comma-separated. Empty for no values.")


class AddressParameters(ChannelParameters):
    thread_ts = Text()
    checkpoint_ns = Text(default="", allow_blank=True)


class CheckpointFilter(django_filters.FilterSet):
    checkpoint_ns = django_filters.CharFilter(strip=False, help_text="Empty for the top level.")
    parent_ts = django_filters.CharFilter(strip=False)
    current_thread = django_filters.NumberFilter(min_value=0, max_value=2**31, decimal_places=0)

    def filter_queryset(self, queryset: QuerySet) -> QuerySet:
        if "checkpoint_ns" in self.data:  # django-filter passes over an empty value
            queryset = queryset.filter(lineage=lineage_of(self.form.cleaned_data["checkpoint_ns"]))
        return super().filter_queryset(queryset)


class _ByThreadTs(NewestFirst):
    field = "thread_ts"

    def paginate_queryset(self, queryset: Any, request: Any, view: Any = None) -> list[Any]:
        self._reader, self._channels = Reader(view.workflow), _channels(view.parameters(ChannelParameters))
        return super().paginate_queryset(queryset, request, view)

    def fitting(self, rows: list[Any]) -> list[Any]:
        """A header knows the size of what it stores. Derived values have to be worked out to be counted."""
        rows = _within_budget(rows, {})
        self.derived = derived_values(self._reader, rows, self._channels)
        return _within_budget(rows, self.derived)


def _within_budget(headers: list[CheckpointHeader], derived: dict[int, State]) -> list[CheckpointHeader]:
    totals = accumulate(header.full_size + size_of(derived.get(header.pk, {})) for header in headers)
    return headers[: max(sum(total <= _BYTES_PER_PAGE for total in totals), 1)]


class CheckpointViews(WorkflowRoutes):
    queryset = CheckpointHeader.objects.none()
    filter_backends = [DjangoFilterBackend]
    filterset_class = CheckpointFilter
    pagination_class = _ByThreadTs
    paginator: _ByThreadTs

    @extend_schema(parameters=[PageParameters, ChannelParameters], responses=CheckpointSerializer(many=True))
    def list(self, request: Request, id: int) -> Response:
        """The checkpoints of every lineage, newest first."""
        reader = Reader(self.workflow)
        headers = self.paginate_queryset(self.filter_queryset(reader.headers)) or []
        channels = _channels(self.parameters(ChannelParameters))
        return self.get_paginated_response(_shown(reader, headers, channels, self.paginator.derived))

    @extend_schema(parameters=[AddressParameters], responses=CheckpointSerializer)
    def by_thread_ts(self, request: Request, id: int) -> Response:
        """One checkpoint."""
        asked, reader = self.parameters(AddressParameters), Reader(self.workflow)
        headers, channels = [reader.get(asked["thread_ts"], asked["checkpoint_ns"])], _channels(asked)
        return Response(_shown(reader, headers, channels, derived_values(reader, headers, channels))[0])

    @extend_schema(request=posting.PostedCheckpointSerializer, responses={201: HeaderSerializer})
    def create(self, request: Request, id: int) -> Response:
        """Store a checkpoint: full, compressed or incremental."""
        header = posting.post_checkpoint(
            self.workflow, validated(posting.PostedCheckpointSerializer, request.data)
        )
        return Response(HeaderSerializer(header).data, 201)

    @extend_schema(
        request=posting.PostedWritesSerializer,
        responses={201: inline_serializer("Accepted", {"count": serializers.IntegerField()})},
    )
    def create_writes(self, request: Request, id: int) -> Response:
        """Store pending writes. Their checkpoint need not exist yet."""
        post = validated(posting.PostedWritesSerializer, request.data)
        posting.post_writes(self.workflow, post)
        return Response({"count": len(post["checkpoint_writes"])}, 201)


def _channels(asked: dict[str, Any]) -> set[str] | None:
    if "channels" not in asked:
        return None
    return {name for part in asked["channels"].split(",") for name in (part, part.strip()) if name}


def _shown(
    reader: Reader, headers: Sequence[CheckpointHeader], channels: set[str] | None, derived: dict[int, State]
) -> list[dict[str, Any]]:
    if channels is not None:
        states = {header.pk: reader.values(header, channels) for header in headers}
    else:
        states = {step.header.pk: step.state for step in reader.walk(headers)}
    read = cache(plain_item)  # the checkpoints of a page share most of their items
    writes, names = reader.writes(headers), HeaderSerializer().get_fields()
    return [
        {
            **{name: getattr(header, name) for name in names},
            "source": reader.source(header),
            "metadata": plain_fields(header.metadata),
            "checkpoint": {
                "id": header.thread_ts,
                **plain_fields(header.contents.fields),
                "channel_values": plain_fields(states[header.pk], read),
            },
            **({"derived_values": plain_fields(derived[header.pk], read)} if header.pk in derived else {}),
            "checkpoint_writes": [_shown_write(write) for write in writes[header.pk]],
        }
        for header in headers
    ]


def _shown_write(write: Write) -> dict[str, Any]:
    kind, data = typed(write.item)
    return {
        "task": write.task_id,
        "task_path": write.task_path,
        "idx": write.idx,
        "channel": write.channel,
        "write_type": kind,
        "data": base64.b64encode(data).decode(),
        "value": plain_item(write.item),
    }
