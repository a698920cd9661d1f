"""The fields of a message as clients get it. REST, the events, OpenAPI and GraphQL all take them from here.

To add one, add it to `MessageSerializer`. Its `source`, by default its name, is an attribute of `Entry`.
"""

from operator import attrgetter
from typing import Any

from rest_framework import serializers

from chat.messages.answers import STATES
from chat.messages.endings import NOTICES
from workflows.api.base import AnyJSON, JSONObject, Text


def optional_text(**kwargs: Any) -> Text:
    return Text(allow_null=True, allow_blank=True, **kwargs)


class ContextSerializer(serializers.Serializer):
    id = optional_text(default=None)
    category = optional_text(default=None)
    content = optional_text(default=None)
    metadata = AnyJSON(default=None)


class OptionSerializer(serializers.Serializer):
    id = Text()
    label = Text()  # type: ignore[assignment]
    description = Text(allow_null=True, allow_blank=True)
    recommended = serializers.BooleanField()


class ChoiceSerializer(serializers.Serializer):
    option_id = Text(allow_null=True, help_text="Null unless exactly one option was chosen.")
    label = Text(help_text="The chosen labels, or the user's own words.")  # type: ignore[assignment]
    option_ids = serializers.ListField(child=Text(), required=False, help_text="If it has `multiple`.")
    text = Text(required=False, help_text="If the user answered in their own words.")


class ClarificationSerializer(serializers.Serializer):
    question = Text()
    options = OptionSerializer(many=True)
    multiple = serializers.BooleanField()
    state = serializers.ChoiceField(STATES)
    answer = ChoiceSerializer(allow_null=True)


class ToolCallSerializer(serializers.Serializer):
    id = optional_text()
    name = Text(allow_blank=True)
    args = AnyJSON()


class UsageSerializer(serializers.Serializer):
    input_tokens = serializers.IntegerField()
    output_tokens = serializers.IntegerField()
    total_tokens = serializers.IntegerField()


class MessageSerializer(serializers.Serializer):
    key = Text(help_text="Its node in the tree.")
    message_id = Text(source="id")
    message_type = Text(source="type")
    message_sub_type = optional_text(source="sub_type")
    content = Text(source="message.content", allow_blank=True, help_text="The text of its text blocks.")
    parts = serializers.ListField(child=JSONObject(), help_text="LangChain's standard content blocks.")
    name = optional_text(source="message.name")
    model = optional_text(source="message.model")
    usage = UsageSerializer(source="message.usage", allow_null=True)
    created_at = serializers.DateTimeField(source="created_at_iso", allow_null=True)
    tool_calls = ToolCallSerializer(source="message.tool_calls", many=True)
    tool_call_id = optional_text(source="message.tool_call_id")
    tool_info = AnyJSON(source="message.tool_info")
    additional_context = ContextSerializer(source="message.context", many=True)
    thread_ts = Text()
    parent_ts = optional_text()
    alternative_count = serializers.IntegerField(allow_null=True)
    clarification = ClarificationSerializer(allow_null=True)
    incomplete = serializers.ChoiceField(
        list(NOTICES), source="incomplete_reason", allow_null=True, help_text="Why a reply is not whole."
    )
    left_out = optional_text(
        source="message.left_out",
        help_text="On a reply: what the model was not sent, because its provider refused the whole request.",
    )


_GETTERS = {name: attrgetter(str(field.source)) for name, field in MessageSerializer().fields.items()}


def message_json(entry: Any) -> dict[str, Any]:
    """The values are JSON already, so they skip DRF's conversion of each field."""
    return {name: get(entry) for name, get in _GETTERS.items()}
