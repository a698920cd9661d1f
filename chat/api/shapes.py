"""What the routes take and give. The views build their answers as dicts; these describe them."""

from typing import Any

from rest_framework import serializers

from chat.models import Run
from checkpoints.encoding.json import json_item
from threadfold.values import NONE
from workflows.api.base import AnyJSON, JSONObject, Text
from workflows.api.pagination import PageSize
from workflows.conf import options
from workflows.limits import check_nesting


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


class RunSerializer(serializers.Serializer):
    run_id = serializers.UUIDField()
    status = serializers.ChoiceField(Run.Status.choices)
    error = _optional_text()
    head = Text()


class MessageParameters(PageSize):
    head = Text(
        required=False, allow_blank=True, help_text="The branch's last checkpoint. Default: the newest."
    )
    before = serializers.IntegerField(required=False, min_value=1, help_text="Taken from `next`.")


class BranchParameters(PageSize):
    thread_ts = Text()
    message_id = Text(required=False, allow_blank=True)


class WaitParameters(serializers.Serializer):
    wait = serializers.BooleanField(default=False, help_text="Answer when the run has ended.")


class EventParameters(serializers.Serializer):
    last_event_id = serializers.RegexField(r"^[0-9]{1,18}(\.[0-9]{1,9})?$", required=False)


class AnswerSerializer(serializers.Serializer):
    message_id = Text()
    option_id = Text()


class TurnSerializer(serializers.Serializer):
    content = Text(required=False, allow_null=True)
    additional_context = serializers.ListField(
        child=ContextSerializer(), required=False, allow_null=True, max_length=1000
    )
    clarification_answer = AnswerSerializer(required=False, allow_null=True)
    resume_checkpoint_ts = Text(required=False, allow_null=True)
    replace_message_id = Text(required=False, allow_null=True)
    resume = AnyJSON(required=False, help_text="The answer to an interrupt, where that is not text.")

    def to_internal_value(self, data: Any) -> Any:
        content = data.get("content") if isinstance(data, dict) else None
        if isinstance(content, str) and len(content) > options.MAX_MESSAGE_LENGTH:
            problem = f"It is longer than the limit of {options.MAX_MESSAGE_LENGTH:,} characters."
            raise serializers.ValidationError({"content": [problem]})
        return super().to_internal_value(data)

    def validate_content(self, content: str | None) -> str | None:
        if content is not None and not content.strip():
            raise serializers.ValidationError("The message is empty.")
        return content

    def validate_additional_context(self, context: Any) -> Any:
        for each in context or ():
            check_nesting("additional_context", each["metadata"])
            if not json_item(each["metadata"]).startswith((b"\0", NONE)):
                raise serializers.ValidationError(
                    "Its metadata holds a lone surrogate, or an integer past 64 bits."
                )
        return context and [dict(each) for each in context]

    def validate(self, turn: dict[str, Any]) -> dict[str, Any]:
        said = [name for name in ("content", "clarification_answer", "resume") if turn.get(name) is not None]
        if len(said) > 1:
            raise serializers.ValidationError({said[1]: f"Send {said[0]} or {said[1]}, not both."})
        if not said and not turn.get("replace_message_id"):
            raise serializers.ValidationError(
                {"content": "Send content, clarification_answer or replace_message_id."}
            )
        check_nesting("resume", turn.get("resume"))
        return turn
