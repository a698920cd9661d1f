"""What the routes for turns and events take and give."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from chat.api.question_shapes import AnswerSerializer
from chat.engine.config import check_config
from chat.models import Run
from chat.tree.fields import ContextSerializer
from chat.turns.request import check_content, check_json
from workflows.api.base import AnyJSON, JSONObject, Text


class RepeatSerializer(serializers.Serializer):
    node = Text()
    name = Text(help_text="The tool, or else the node.")
    args = AnyJSON(allow_null=True)


class RunSerializer(serializers.Serializer):
    run_id = serializers.UUIDField()
    status = serializers.ChoiceField(Run.Status.choices)
    error = Text(allow_null=True, allow_blank=True)
    head = Text()
    would_repeat = RepeatSerializer(many=True, required=False, help_text="What a retry would do again.")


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


class _KnownFields(serializers.Serializer):
    """A misspelt field would otherwise be dropped, and the request would do something else."""

    def to_internal_value(self, data: Any) -> Any:
        if unknown := [name for name in data if name not in self.fields] if isinstance(data, dict) else []:
            raise serializers.ValidationError({"body": f"There is no field {unknown[0][:100]!r}."})
        return super().to_internal_value(data)


class TurnSerializer(_KnownFields):
    content = _Content(required=False, allow_null=True, help_text="Text, or a list of content blocks.")
    additional_context = serializers.ListField(
        child=ContextSerializer(), required=False, allow_null=True, max_length=1000
    )
    clarification_answer = AnswerSerializer(required=False, allow_null=True)
    resume_checkpoint_ts = Text(required=False, allow_null=True)
    replace_message_id = Text(required=False, allow_null=True)
    resume = AnyJSON(required=False, help_text="The answer to an interrupt, or answers by interrupt id.")
    interrupt_id = Text(required=False, allow_null=True, help_text="By default, the first open interrupt.")
    input = AnyJSON(required=False, help_text="The graph's own input, in place of a message.")
    config = JSONObject(required=False, help_text="LangGraph's config, such as `configurable`.")
    metadata = JSONObject(required=False, help_text="Stored with the run's checkpoints.")
    repeat = serializers.BooleanField(required=False, help_text="Accept what `would_repeat` has listed.")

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
        ways = ("content", "clarification_answer", "resume", "input")
        said = [name for name in ways if turn.get(name) is not None]
        if turn.get("go_on"):  # it may bring a message
            said = [*(name for name in said if name != "content"), "continue"]
        if len(said) > 1:
            raise serializers.ValidationError({said[1]: f"Send {said[0]} or {said[1]}, not both."})
        if turn.get("interrupt_id") and (
            turn.get("replace_message_id") or said not in (["content"], ["resume"])
        ):
            raise serializers.ValidationError({"interrupt_id": "Send it with resume or content alone."})
        if turn.get("replace_message_id") and said in (["resume"], ["continue"], ["input"]):
            raise serializers.ValidationError({said[0]: f"Send {said[0]} or replace_message_id, not both."})
        if not said and not turn.get("replace_message_id"):
            raise serializers.ValidationError(
                {"content": f"Send {', '.join(ways)}, continue or replace_message_id."}
            )
        for name in ("resume", "input", "config", "context", "metadata"):
            check_json(name, turn.get(name))
        check_config(turn.get("config") or {})
        return turn


class StateEditSerializer(_KnownFields):
    values = JSONObject(allow_null=False, help_text="By channel. They go through the channels' reducers.")
    resume_checkpoint_ts = Text(required=False, allow_null=True, help_text="By default, the newest.")
    checkpoint_ns = Text(required=False, allow_blank=True, help_text="To edit the state of a subgraph.")
    as_node = Text(required=False, allow_null=True, help_text="By default, what was due stays due.")

    def validate_values(self, values: dict[str, Any]) -> dict[str, Any]:
        check_json("values", values)
        return values


class EditedStateSerializer(serializers.Serializer):
    head = Text(help_text="The new checkpoint.")
