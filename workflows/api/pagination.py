"""Pages: `{"results": […], "next": URL or null}`, newest first, stable while rows are added."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Q
from rest_framework import serializers
from rest_framework.pagination import BasePagination
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from threadfold.errors import Invalid
from workflows.api.base import Text

MAX_PAGE_SIZE = 1000


class PageSize(serializers.Serializer):
    page_size = serializers.IntegerField(min_value=1, default=100, help_text="At most 1,000 are returned.")

    def validate_page_size(self, size: int) -> int:
        return min(size, MAX_PAGE_SIZE)


class PageParameters(PageSize):
    cursor = Text(required=False, help_text="Taken from `next`.")


class NewestFirst(BasePagination):
    """Orders by `field`, then by primary key. The cursor is that pair for the last row shown."""

    field: str

    def parse(self, text: str) -> Any:
        return text

    def fitting(self, rows: list[Any]) -> list[Any]:
        """The leading rows that are small enough to send together."""
        return rows

    def paginate_queryset(self, queryset: Any, request: Any, view: Any = None) -> list[Any]:
        asked = view.parameters(PageParameters)
        if "cursor" in asked:
            pk, _, text = asked["cursor"].partition(":")
            try:
                value = self.parse(text)
                tied = Q(**{self.field: value}, pk__lt=int(pk))
                queryset = queryset.filter(Q(**{f"{self.field}__lt": value}) | tied)
            except (ValueError, ValidationError):
                raise Invalid("cursor is not one that this route gave out.", field="cursor") from None
        found = list(queryset.order_by(f"-{self.field}", "-pk")[: asked["page_size"] + 1])
        rows = self.fitting(found[: asked["page_size"]])
        self.next = None
        if len(rows) < len(found):
            cursor = f"{rows[-1].pk}:{getattr(rows[-1], self.field)}"
            self.next = replace_query_param(request.build_absolute_uri(), "cursor", cursor)
        return rows

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.next})

    def get_paginated_response_schema(self, schema: Any) -> dict[str, Any]:
        properties = {"results": schema, "next": {"type": "string", "nullable": True}}
        return {"type": "object", "required": list(properties), "properties": properties}
