"""The answer to a clarification question, as a turn takes it."""

from typing import Any

from rest_framework import serializers

from chat.messages.questions import MOST_OPTIONS
from workflows.api.base import Text
from workflows.conf import options

_WAYS_TO_ANSWER = ("option_id", "option_ids", "text", "skip")


class AnswerSerializer(serializers.Serializer):
    """The question's `message_id`, and one of the other fields."""

    message_id = Text()
    option_id = Text(required=False, allow_null=True)
    option_ids = serializers.ListField(
        child=Text(),
        required=False,
        allow_null=True,
        max_length=MOST_OPTIONS,
        help_text="Several only for a question that has `multiple`.",
    )
    text = Text(required=False, allow_null=True, help_text="An answer in the user's own words.")
    skip = serializers.BooleanField(required=False, allow_null=True)

    def validate_text(self, text: str | None) -> str | None:
        if text and not text.strip():
            raise serializers.ValidationError("The answer is empty.")
        if text and len(text) > options.MAX_MESSAGE_LENGTH:
            raise serializers.ValidationError(
                f"It is longer than the limit of {options.MAX_MESSAGE_LENGTH:,} characters."
            )
        return text

    def validate(self, answer: dict[str, Any]) -> dict[str, Any]:
        given = {way: answer[way] for way in _WAYS_TO_ANSWER if answer.get(way)}
        if len(given) != 1:
            raise serializers.ValidationError(f"Send exactly one of: {', '.join(_WAYS_TO_ANSWER)}.")
        return {"message_id": answer["message_id"], **given}
