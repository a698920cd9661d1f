"""What the OpenAPI schema says of every route: how to log in, and what a refusal looks like."""

from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.openapi import AutoSchema
from rest_framework import serializers


class ErrorSerializer(serializers.Serializer):
    detail = serializers.CharField()
    code = serializers.CharField()

    def get_fields(self) -> dict[str, serializers.Field]:
        problems = serializers.ListField(child=serializers.CharField())
        return {**super().get_fields(), "fields": serializers.DictField(child=problems, required=False)}


class Schema(AutoSchema):
    def _get_response_bodies(self, direction: Any = "response") -> dict[str, Any]:
        error = self._get_response_for_code(ErrorSerializer, "4XX", ["application/json"])
        return {
            **super()._get_response_bodies(direction),
            "4XX": {**error, "description": "A refusal. A 400 names its fields."},
            "503": {**error, "description": "The database is unavailable. Repeat the request."},
        }


class BearerScheme(OpenApiAuthenticationExtension):
    target_class = "workflows.api.authentication.BearerAuthentication"
    name = "token"
    priority = 1

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
