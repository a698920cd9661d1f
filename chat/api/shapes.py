"""What the routes that read messages take and give. The views build dicts, and these describe them."""

from typing import Any

from rest_framework import serializers

from workflows.api.base import AnyJSON, JSONObject, Text
from workflows.api.pagination import PageSize


def _optional_text(**kwargs: Any) -> Text:
    return Text(allow_null=True, allow_blank=True, **kwargs)


class ContextSerializer(serializers.Serializer):
    id = _optional_text(default=None)
    category = _optional_text(default=None)
    content = _optional_text(default=None)
    metadata = AnyJSON(default=None)


class OptionSerializer(serializers.Serializer):
    id = Text()
    label = Text()  # type: ignore[assignment]
    description = _optional_text()
    recommended = serializers.BooleanField()


class ChoiceSerializer(serializers.Serializer):
    option_id = Text()
    label = Text()  # type: ignore[assignment]


class ClarificationSerializer(serializers.Serializer):
    question = Text()
    options = OptionSerializer(many=True)
    state = serializers.ChoiceField(["open", "answered", "ignored"])
    answer = ChoiceSerializer(allow_null=True)


class ToolCallSerializer(serializers.Serializer):
    id = _optional_text()
    name = Text(allow_blank=True)
    args = AnyJSON()


class MessageSerializer(serializers.Serializer):
    key = Text(help_text="Its node in the tree.")
    message_id = Text()
    message_type = Text()
    message_sub_type = _optional_text()
    content = Text(allow_blank=True)
    tool_calls = ToolCallSerializer(many=True)
    tool_call_id = _optional_text()
    tool_info = AnyJSON()
    additional_context = ContextSerializer(many=True)
    thread_ts = Text()
    parent_ts = _optional_text()
    alternative_count = serializers.IntegerField(allow_null=True)
    clarification = ClarificationSerializer(allow_null=True)


class InterruptSerializer(serializers.Serializer):
    id = AnyJSON()
    value = AnyJSON()


class MessagePageSerializer(serializers.Serializer):
    results = MessageSerializer(many=True)
    next = _optional_text()
    head = _optional_text()
    interrupts = InterruptSerializer(many=True)


class BranchSerializer(serializers.Serializer):
    fork_thread_ts = Text()
    messages = MessageSerializer(many=True)
    has_more = serializers.BooleanField()


class NodeSerializer(serializers.Serializer):
    key = Text()
    parent_key = _optional_text()
    message_id = Text()
    message_type = Text()
    preview = Text(allow_blank=True)
    thread_ts = Text()
    fork_thread_ts = Text()


class TreeSerializer(serializers.Serializer):
    nodes = NodeSerializer(many=True)


class TranscriptSerializer(serializers.Serializer):
    id = Text()
    title = Text(allow_blank=True)
    messages = serializers.ListField(child=JSONObject())


class MessageParameters(PageSize):
    head = Text(
        required=False, allow_blank=True, help_text="The branch's last checkpoint. Default: the newest."
    )
    before = serializers.IntegerField(required=False, min_value=1, help_text="Taken from `next`.")


class BranchParameters(PageSize):
    thread_ts = Text()
    message_id = Text(required=False, allow_blank=True)
