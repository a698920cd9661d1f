"""The read-only GraphQL queries, as a thin layer over `Conversation`."""

import re
from collections.abc import Callable
from functools import cache
from types import GenericAlias
from typing import Any, TypeVar

import strawberry
from drf_spectacular.utils import extend_schema
from graphql import GraphQLError
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from strawberry.extensions import MaxAliasesLimiter, MaxTokensLimiter, QueryDepthLimiter
from strawberry.scalars import JSON
from strawberry.schema.config import StrawberryConfig

from chat.api.shapes import BranchSerializer
from chat.tree.conversation import Conversation
from chat.tree.fields import MessageSerializer
from checkpoints.store.reader import Reader
from threadfold.errors import Invalid, NotFound, ThreadfoldError
from workflows import access
from workflows.api.base import AnyJSON, JSONObject, Routes, Text, validated
from workflows.api.pagination import MAX_PAGE_SIZE
from workflows.consistency import consistent_read
from workflows.flags import Flag
from workflows.limits import check_name
from workflows.models import Workflow

T = TypeVar("T")
_GID = "gid://gitlab/Ai::DuoWorkflows::Workflow/"
# Where GraphQL's name for a type is not that of its serializer.
_TYPE_NAMES = {"Message": "DuoMessage", "Context": "AdditionalContext", "Choice": "Answer"}
_SCALARS: dict[type, Any] = {
    serializers.BooleanField: bool,
    serializers.IntegerField: int,
    AnyJSON: JSON,
    JSONObject: JSON,
}
_TRIES = 3


class _Reading:
    """One attempt at a query."""

    def __init__(self, user_id: Any) -> None:
        self.user_id = user_id
        self.generations: dict[int, int] = {}  # of the workflows whose newest checkpoint it read

    def overlapped_a_removal(self) -> bool:
        now = Workflow.objects.filter(pk__in=self.generations).values_list("pk", "generation")
        return dict(now) != self.generations


@cache
def _object_type(serializer: type[serializers.Serializer]) -> Any:
    """The GraphQL type with the same fields as a REST shape."""
    name = serializer.__name__.removesuffix("Serializer")
    fields = {key: _field_type(field) for key, field in serializer().fields.items()}
    return strawberry.type(type(_TYPE_NAMES.get(name, name), (), {"__annotations__": fields}))


def _field_type(field: Any) -> Any:
    if isinstance(field, (serializers.ListSerializer, serializers.ListField)):
        kind: Any = GenericAlias(list, _field_type(field.child))
    elif isinstance(field, serializers.Serializer):
        kind = _object_type(type(field))
    else:
        kind = _SCALARS.get(type(field), str)
    return kind | None if field.allow_null or not field.required else kind


@strawberry.type
class Checkpoint:
    thread_ts: str
    parent_ts: str | None
    workflow: strawberry.Private[Workflow]

    @strawberry.field(graphql_type=_field_type(MessageSerializer(many=True)))
    def duo_messages(self, last: int | None = None) -> Any:
        def read(conversation: Conversation) -> list[Any]:
            tip = conversation.tip(self.thread_ts)
            entries = conversation.page(tip, tip.depth if last is None else last) if tip else []
            return [entry.as_json() for entry in entries]

        return _read(self.workflow, read, keep_packed=True)


@strawberry.type
class DuoWorkflow:
    thread_id: str
    title: str
    agent: str
    status: str

    @strawberry.field
    def id(self, root: strawberry.Parent[Workflow]) -> strawberry.ID:
        return strawberry.ID(f"{_GID}{root.pk}")

    @strawberry.field
    def latest_checkpoint(
        self, root: strawberry.Parent[Workflow], info: strawberry.Info
    ) -> Checkpoint | None:
        info.context.generations.setdefault(root.pk, root.generation)
        header = consistent_read(root, lambda: Reader(root, Flag.READ_GRAPHQL).head(), keep_packed=True)
        if header is None:
            return None
        return Checkpoint(thread_ts=header.thread_ts, parent_ts=header.parent_ts, workflow=root)


@strawberry.type
class DuoWorkflows:
    nodes: list[DuoWorkflow]


@strawberry.type
class Query:
    @strawberry.field(graphql_type=DuoWorkflows)
    def duo_workflow_workflows(self, info: strawberry.Info, workflow_id: strawberry.ID | None = None) -> Any:
        if workflow_id:
            return {"nodes": access.readable_by(info.context.user_id).filter(pk=_number(workflow_id))}
        return {"nodes": access.owned_by(info.context.user_id).order_by("-updated_at")[:20]}

    @strawberry.field(graphql_type=_field_type(BranchSerializer(many=True)) | None)
    def duo_workflow_branches(
        self,
        info: strawberry.Info,
        workflow_id: strawberry.ID,
        thread_ts: str,
        message_id: str | None = None,
        page_size: int = 100,
    ) -> Any:
        check_name("threadTs", thread_ts)
        if not thread_ts:
            raise NotFound("threadTs is empty.")
        workflow = access.to_read(info.context.user_id, _number(workflow_id))
        size = min(max(page_size, 1), MAX_PAGE_SIZE)
        found = _read(workflow, lambda conversation: conversation.alternatives(thread_ts, message_id, size))
        return [each.as_json() for each in found]


def _read(workflow: Workflow, read: Callable[[Conversation], T], *, keep_packed: bool = False) -> T:
    return consistent_read(
        workflow, lambda: read(Conversation(workflow, Flag.READ_GRAPHQL)), keep_packed=keep_packed
    )


def _number(workflow_id: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", number := workflow_id.removeprefix(_GID)):
        raise Invalid(f"workflowId must look like {_GID}11.")
    return int(number)


def _field(source: Any, name: str) -> Any:
    """Messages are the same dicts that REST sends."""
    return source.get(name) if isinstance(source, dict) else getattr(source, name)


_schema = strawberry.Schema(
    Query,
    config=StrawberryConfig(default_resolver=_field),
    extensions=[
        lambda: MaxTokensLimiter(2000),
        lambda: QueryDepthLimiter(8),
        lambda: MaxAliasesLimiter(15),
    ],
)


class _Posted(serializers.Serializer):
    query = Text(max_length=50_000)
    variables = JSONObject(default=None, allow_null=True)
    operationName = Text(default=None, allow_null=True, allow_blank=True)


class GraphQLViews(Routes):
    @extend_schema(exclude=True)
    def execute(self, request: Request) -> Response:
        posted = validated(_Posted, request.data)
        # A checkpoint and its messages are read apart, so a removal can come between them.
        for _ in range(_TRIES):
            reading = _Reading(request.user.pk)
            result = _schema.execute_sync(
                posted["query"], posted["variables"], reading, operation_name=posted["operationName"] or None
            )
            if not reading.overlapped_a_removal():
                break
        errors = {"errors": [_shown(error) for error in result.errors]} if result.errors else {}
        return Response({"data": result.data, **errors})


def _shown(error: GraphQLError) -> Any:
    cause = error.original_error
    if isinstance(cause, ThreadfoldError):
        return {**error.formatted, "extensions": {"code": cause.code}}
    if cause and error.path and not isinstance(cause, GraphQLError):
        raise cause  # a fault of ours, which is not for the client's eyes
    return error.formatted
