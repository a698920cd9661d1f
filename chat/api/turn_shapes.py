"""What the routes for turns and events take and give."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from chat.api.question_shapes import AnswerSerializer
from chat.models import Run
from chat.tree.fields import ContextSerializer
from chat.turns.request import check_content, check_json
from workflows.api.base import AnyJSON, JSONObject, Text


class RunSerializer(serializers.Serializer):
    run_id = serializers.UUIDField()
    status = serializers.ChoiceField(Run.Status.choices)
    error = Text(allow_null=True, allow_blank=True)
    head = Text()


class WaitParameters(serializers.Serializer):
    wait = serializers.BooleanField(default=False, help_text="Answer when the run has ended.")


class EventParameters(serializers.Serializer):
    last_event_id = serializers.RegexField(r"^[0-9]{1,18}(\.[0-9]{1,9})?$", required=False)


@extend_schema_field({"oneOf": [{"type": "string"}, {"type": "array", "items": {}}]})
class _Content(serializers.Field):
    """Text, or a list of content blocks."""

    def to_internal_value(self, data: Any) -> Any:
        content = data if isinstance(data, list) else Text(allow_blank=True).run_validation(data)
        check_content(content)
        return content


class TurnSerializer(serializers.Serializer):
    content = _Content(required=False, allow_null=True, help_text="Text, or a list of content blocks.")
    additional_context = serializers.ListField(
        child=ContextSerializer(), required=False, allow_null=True, max_length=1000
    )
    clarification_answer = AnswerSerializer(required=False, allow_null=True)
    resume_checkpoint_ts = Text(required=False, allow_null=True)
    replace_message_id = Text(required=False, allow_null=True)
    resume = AnyJSON(required=False, help_text="The answer to an interrupt, or answers by interrupt id.")
    interrupt_id = Text(required=False, allow_null=True, help_text="By default, the first open interrupt.")

    def get_fields(self) -> dict[str, serializers.Field]:
        """Python has a use of its own for one of these names, and DRF for the other."""
        return {
            **super().get_fields(),
            "continue": serializers.BooleanField(
                source="go_on", required=False, allow_null=True, help_text="Go on from a breakpoint."
            ),
            "context": JSONObject(required=False, help_text="The graph's `runtime.context`."),
        }

    def validate_additional_context(self, context: Any) -> Any:
        for each in context or ():
            check_json("additional_context", each["metadata"])
        return context and [dict(each) for each in context]

    def validate(self, turn: dict[str, Any]) -> dict[str, Any]:
        said = [name for name in ("content", "clarification_answer", "resume") if turn.get(name) is not None]
        said += ["continue"] if turn.get("go_on") else []
        if len(said) > 1:
            raise serializers.ValidationError({said[1]: f"Send {said[0]} or {said[1]}, not both."})
        if turn.get("interrupt_id") and (
            turn.get("replace_message_id") or said not in (["content"], ["resume"])
        ):
            raise serializers.ValidationError({"interrupt_id": "Send it with resume or content alone."})
        if turn.get("replace_message_id") and said in (["resume"], ["continue"]):
            raise serializers.ValidationError({said[0]: f"Send {said[0]} or replace_message_id, not both."})
        if not said and not turn.get("replace_message_id"):
            raise serializers.ValidationError(
                {"content": "Send content, clarification_answer, resume, continue or replace_message_id."}
            )
        check_json("resume", turn.get("resume"))
        check_json("context", turn.get("context"))
        return turn


class StateEditSerializer(serializers.Serializer):
    values = JSONObject(allow_null=False, help_text="By channel. They go through the channels' reducers.")
    resume_checkpoint_ts = Text(required=False, allow_null=True, help_text="By default, the newest.")
    as_node = Text(required=False, allow_null=True, help_text="By default, the node that ran last.")

    def validate_values(self, values: dict[str, Any]) -> dict[str, Any]:
        check_json("values", values)
        return values


class EditedStateSerializer(serializers.Serializer):
    head = Text(help_text="The new checkpoint.")
