"""The read-only GraphQL queries, as a thin layer over `Conversation`."""

import re
from typing import Any

import strawberry
from drf_spectacular.utils import extend_schema
from graphql import GraphQLError
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from strawberry.extensions import MaxAliasesLimiter, MaxTokensLimiter, QueryDepthLimiter
from strawberry.scalars import JSON
from strawberry.schema.config import StrawberryConfig

from chat.models import Tip
from chat.tree.conversation import Conversation
from workflows.api.base import JSONObject, Routes, Text, validated
from workflows.api.pagination import MAX_PAGE_SIZE
from workflows.errors import Invalid, NotFound, ThreadfoldError
from workflows.flags import Flag
from workflows.limits import check_name
from workflows.models import Workflow

_GID = "gid://gitlab/Ai::DuoWorkflows::Workflow/"


@strawberry.type
class AdditionalContext:
    id: str | None
    category: str | None
    content: str | None
    metadata: JSON | None


@strawberry.type
class ToolCall:
    id: str | None
    name: str
    args: JSON | None


@strawberry.type
class Option:
    id: str
    label: str
    description: str | None
    recommended: bool


@strawberry.type
class Answer:
    option_id: str
    label: str


@strawberry.type
class Clarification:
    question: str
    options: list[Option]
    state: str
    answer: Answer | None


@strawberry.type
class DuoMessage:
    key: str
    message_id: str
    message_type: str
    message_sub_type: str | None
    content: str
    tool_calls: list[ToolCall]
    tool_call_id: str | None
    tool_info: JSON | None
    additional_context: list[AdditionalContext]
    thread_ts: str
    parent_ts: str | None
    alternative_count: int | None
    clarification: Clarification | None


@strawberry.type
class Checkpoint:
    thread_ts: str
    parent_ts: str | None
    conversation: strawberry.Private[Conversation]
    tip: strawberry.Private[Tip]

    @strawberry.field(graphql_type=list[DuoMessage])
    def duo_messages(self, last: int | None = None) -> Any:
        return [
            entry.as_json()
            for entry in self.conversation.page(self.tip, self.tip.depth if last is None else last)
        ]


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
    def latest_checkpoint(self, root: strawberry.Parent[Workflow]) -> Checkpoint | None:
        conversation = Conversation(root, Flag.READ_GRAPHQL)
        tip = conversation.tip()
        if tip is None:
            return None
        return Checkpoint(
            thread_ts=tip.header.thread_ts, parent_ts=tip.header.parent_ts, conversation=conversation, tip=tip
        )


@strawberry.type
class DuoWorkflows:
    nodes: list[DuoWorkflow]


@strawberry.type
class Branch:
    fork_thread_ts: str
    messages: list[DuoMessage]
    has_more: bool


@strawberry.type
class Query:
    @strawberry.field(graphql_type=DuoWorkflows)
    def duo_workflow_workflows(self, info: strawberry.Info, workflow_id: strawberry.ID | None = None) -> Any:
        owned = Workflow.objects.filter(owner=info.context).order_by("-updated_at")
        return {"nodes": owned.filter(pk=_number(workflow_id)) if workflow_id else owned[:20]}

    @strawberry.field(graphql_type=list[Branch] | None)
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
        conversation = Conversation(
            Workflow.objects.owned(info.context, _number(workflow_id)), Flag.READ_GRAPHQL
        )
        size = min(max(page_size, 1), MAX_PAGE_SIZE)
        return [each.as_json() for each in conversation.alternatives(thread_ts, message_id, size)]


def _number(workflow_id: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", number := workflow_id.removeprefix(_GID)):
        raise Invalid(f"workflowId must look like {_GID}11.")
    return int(number)


def _field(source: Any, name: str) -> Any:
    """Messages are the same dicts that REST sends."""
    return source[name] if isinstance(source, dict) else getattr(source, name)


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
        result = _schema.execute_sync(
            posted["query"], posted["variables"], request.user, operation_name=posted["operationName"] or None
        )
        errors = {"errors": [_shown(error) for error in result.errors]} if result.errors else {}
        return Response({"data": result.data, **errors})


def _shown(error: GraphQLError) -> Any:
    cause = error.original_error
    if isinstance(cause, ThreadfoldError):
        return {**error.formatted, "extensions": {"code": cause.code}}
    if cause and error.path and not isinstance(cause, GraphQLError):
        raise cause  # a fault of ours, which is not for the client's eyes
    return error.formatted
