"""What the routes for turns and events take and give."""

from typing import Any

from rest_framework import serializers

from chat.api.question_shapes import AnswerSerializer
from chat.models import Run
from chat.tree.fields import ContextSerializer
from checkpoints.encoding.json import json_item
from threadfold.values import NONE
from workflows.api.base import AnyJSON, Text
from workflows.conf import options
from workflows.limits import check_nesting


class RunSerializer(serializers.Serializer):
    run_id = serializers.UUIDField()
    status = serializers.ChoiceField(Run.Status.choices)
    error = Text(allow_null=True, allow_blank=True)
    head = Text()


class WaitParameters(serializers.Serializer):
    wait = serializers.BooleanField(default=False, help_text="Answer when the run has ended.")


class EventParameters(serializers.Serializer):
    last_event_id = serializers.RegexField(r"^[0-9]{1,18}(\.[0-9]{1,9})?$", required=False)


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
