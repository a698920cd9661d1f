"""The forms that start a turn from a conversation's page."""

import base64
from contextlib import suppress
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from rest_framework.exceptions import ValidationError

from chat.api.question_shapes import AnswerSerializer
from chat.turns.request import Turn, check_content, check_json
from threadfold.errors import Invalid, TooLarge
from workflows.api.base import sentences, validated
from workflows.conf import agent_names
from workflows.limits import parse_json

MOST_FILES = 10
MOST_FILE_BYTES = 10 * 2**20  # of one message's files together
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # those that providers take


class TypedText(forms.CharField):
    """Text as it was typed. A browser sends every line end as CRLF."""

    widget = forms.Textarea(attrs={"rows": 2, "data-draft": True})

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"required": False, "strip": False, **kwargs})

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


class PostedForm(forms.Form):
    head = forms.CharField(required=False, strip=False, max_length=255, empty_value=None)
    key = forms.UUIDField(required=False)  # the same when a form is sent twice
    repeat = forms.BooleanField(required=False)  # the person has seen what it would do again

    def checked(self) -> dict[str, Any]:
        """The cleaned data, or else `Invalid` with every problem."""
        if not self.is_valid():
            problems = (f"{self[name].label}: {each}" for name in self.errors for each in self.errors[name])
            raise Invalid(" ".join(problems))
        return self.cleaned_data


class _FilesInput(forms.FileInput):
    allow_multiple_selected = True


class MessageForm(PostedForm):
    """Sends, edits, retries or regenerates a message, answers a question, goes on, or gives input."""

    content = TypedText(label="The message")
    files = forms.Field(required=False, widget=_FilesInput)  # type: ignore[assignment]
    replace = forms.CharField(required=False, strip=False, empty_value=None)
    input = TypedText(label="The input")
    go_on = forms.BooleanField(required=False)
    interrupt = forms.CharField(required=False, empty_value=None)  # the first open one that the page showed

    def turn(self) -> Turn:
        given = self.checked()
        turn = Turn(
            resume_checkpoint_ts=given["head"],
            replace_message_id=given["replace"],
            first_answer=not given["replace"],
            key=given["key"],
            repeat=given["repeat"],
            go_on=given["go_on"] and not given["replace"],
        )
        if "question" in self.data:
            turn.clarification_answer = _AnswerForm(self.data).answer()
        elif "input" in self.data:
            turn.input = parse_json("The input", given["input"].encode())
            check_json("The input", turn.input)
            if turn.input is None:
                raise Invalid("The input cannot be null.")
        elif "content" in self.data or not (given["replace"] or turn.go_on):
            turn.content = _content(given["content"], given["files"] or [])
            turn.interrupt_id = given["interrupt"]
            check_content(turn.content)
        return turn


class _AnswerForm(PostedForm):
    """What the forms inside a clarification question post."""

    question = forms.CharField(strip=False)
    option = forms.Field(required=False, widget=forms.MultipleHiddenInput)
    words = TypedText(label="The answer", strip=True)
    skip = forms.BooleanField(required=False)

    def answer(self) -> dict[str, Any]:
        """A turn's `clarification_answer`, checked as the API's is."""
        given = self.checked()
        ways = {"option_ids": given["option"], "text": given["words"], "skip": given["skip"]}
        chosen = {way: value for way, value in ways.items() if value}
        if not chosen:
            raise Invalid("Choose an option, write an answer, or skip the question.")
        try:
            return validated(AnswerSerializer, {"message_id": given["question"], **chosen})
        except ValidationError as error:
            detail: Any = error.detail
            raise Invalid(" ".join(text for each in detail.values() for text in sentences(each))) from None


def _content(text: str, files: list[UploadedFile]) -> str | list[dict[str, Any]]:
    if len(files) > MOST_FILES:
        raise Invalid(f"A message can have {MOST_FILES} files at most.")
    if sum(file.size or 0 for file in files) > MOST_FILE_BYTES:
        raise TooLarge(f"A message's files can have {MOST_FILE_BYTES // 2**20} MiB together at most.")
    if not files:
        return text
    return [*([{"type": "text", "text": text}] if text.strip() else []), *map(_block, files)]


def _block(file: UploadedFile) -> dict[str, Any]:
    """An upload as one of LangChain's standard content blocks."""
    data, mime_type = file.read(), file.content_type or "application/octet-stream"
    if not data:
        raise Invalid(f"{file.name} is empty.")
    about = {"mime_type": mime_type, "extras": {"filename": file.name}}
    if mime_type.startswith("text/") or mime_type == "application/json":
        with suppress(UnicodeDecodeError):  # then it is kept as any other file is
            return {**about, "type": "text-plain", "mime_type": "text/plain", "text": data.decode()}
    kind = "image" if mime_type in _IMAGE_TYPES else "file"
    return {"type": kind, "base64": base64.b64encode(data).decode(), **about}


class SettingsForm(PostedForm):
    title = forms.CharField(required=False, max_length=255, label="The title")
    notify = forms.BooleanField(required=False)


class CopyForm(PostedForm):
    agent = forms.ChoiceField(choices=lambda: [(name, name) for name in agent_names()])
