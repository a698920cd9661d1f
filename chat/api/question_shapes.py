"""A clarification question and its answer, as REST and GraphQL take and give them."""

from typing import Any

import strawberry
from rest_framework import serializers

from chat.messages.answers import STATES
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


@strawberry.type
class Option:
    id: str
    label: str
    description: str | None
    recommended: bool


@strawberry.type
class Answer:
    option_id: str | None
    label: str

    @strawberry.field
    def option_ids(self, root: strawberry.Parent[dict[str, Any]]) -> list[str] | None:
        return root.get("option_ids")

    @strawberry.field
    def text(self, root: strawberry.Parent[dict[str, Any]]) -> str | None:
        return root.get("text")


@strawberry.type
class Clarification:
    question: str
    options: list[Option]
    multiple: bool
    state: str
    answer: Answer | None
