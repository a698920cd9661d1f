"""What the addresses of a conversation's pages can ask for."""

from typing import Any

from django import forms
from django.http import HttpRequest

from threadfold.errors import Invalid


class Query(forms.Form):
    @classmethod
    def of(cls, request: HttpRequest) -> dict[str, Any]:
        """The request's parameters. `Invalid` names those that are wrong."""
        form = cls(request.GET)
        if not form.is_valid():
            raise Invalid(" ".join(f"{name}: {errors[0]}" for name, errors in form.errors.items()))
        return form.cleaned_data


def _checkpoint() -> forms.CharField:
    return forms.CharField(required=False, strip=False, empty_value=None)


def _depth() -> forms.IntegerField:
    return forms.IntegerField(required=False, min_value=0, max_value=10**9)


class BranchQuery(Query):
    head = _checkpoint()


class ConversationQuery(BranchQuery):
    run = forms.CharField(required=False)  # show the branch that this run writes
    follow = forms.BooleanField(required=False)  # go on from `head` to the end of its branch
    at = _depth()
    before = _depth()
    after = _depth()


class TreeQuery(BranchQuery):
    at = _depth()
    open = forms.Field(required=False, widget=forms.MultipleHiddenInput)  # keys of collapsed rows


class CompareQuery(Query):
    a = _checkpoint()
    b = _checkpoint()
