"""What the forms inside a clarification question post."""

from typing import Any

from django import forms

from workflows.errors import Invalid


class AnswerForm(forms.Form):
    question = forms.CharField(strip=False)
    option = forms.Field(required=False, widget=forms.MultipleHiddenInput)
    words = forms.CharField(required=False)
    skip = forms.BooleanField(required=False)


def posted_answer(posted: Any) -> dict[str, Any]:
    """The `clarification_answer` of a turn, which is then checked as the API's is."""
    form = AnswerForm(posted)
    if not form.is_valid():
        raise Invalid(" ".join(str(problem) for problems in form.errors.values() for problem in problems))
    fields = form.cleaned_data
    given = {
        "option_ids": fields["option"],
        "text": fields["words"].replace("\r\n", "\n"),  # a browser sends every line end as CRLF
        "skip": fields["skip"],
    }
    if not any(given.values()):
        raise Invalid("Choose an option, write an answer, or skip the question.")
    return {"message_id": fields["question"], **{way: value for way, value in given.items() if value}}
