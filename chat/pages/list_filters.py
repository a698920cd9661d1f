"""What the list of workflows can be narrowed by."""

import re
from datetime import date, datetime, time
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import QuerySet
from django.http import QueryDict
from django.utils import timezone

from workflows import access
from workflows.models import Workflow
from workflows.search import finding, metadata

_BETWEEN_PAIRS = re.compile(r",\s*(?=[^,=]+=)")


def _day(label: str) -> forms.DateField:
    limits = [MinValueValidator(date(1900, 1, 1)), MaxValueValidator(date(2999, 12, 31))]
    return forms.DateField(
        required=False, label=label, validators=limits, widget=forms.DateInput({"type": "date"})
    )


class ListFilters(forms.Form):
    q = forms.CharField(
        required=False,
        max_length=finding.LONGEST_QUERY,
        widget=forms.SearchInput(
            {"placeholder": "Search every message", "aria-label": "Search conversations"}
        ),
    )
    status = forms.ChoiceField(
        required=False,
        choices=[("", "Any"), *((value, label.capitalize()) for value, label in Workflow.Status.choices)],
    )
    metadata = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "user_id=u-17"}))
    since = _day("Active from")
    until = _day("Active until")
    shared = forms.NullBooleanField(widget=forms.HiddenInput)
    search = forms.CharField(required=False, widget=forms.HiddenInput)  # as in the API

    def __init__(self, query: QueryDict) -> None:
        """Metadata can also be asked for as the API spells it."""
        data = query.dict()
        pairs = [f"{key}={value}" for key, value in metadata.asked_for(data).items()]
        data["metadata"] = ", ".join(filter(None, [query.get("metadata"), *pairs]))
        super().__init__(data, label_suffix="")

    @property
    def folded_away(self) -> list[forms.BoundField]:
        return [self[name] for name in ("status", "metadata", "since", "until")]

    @property
    def is_unfolded(self) -> bool:
        return any(field.data for field in self.folded_away)

    def clean_metadata(self) -> dict[str, str]:
        pairs = [each.partition("=") for each in _BETWEEN_PAIRS.split(self.cleaned_data["metadata"]) if each]
        if not all(equals for _, equals, _ in pairs):
            raise forms.ValidationError("Write it as key=value, with a comma between two.")
        return {key.strip(): value.strip() for key, _, value in pairs}

    def find(self, user_id: Any) -> finding.Found:
        asked = self.cleaned_data
        workflows = self._visible(user_id)
        if asked["search"]:
            workflows &= Workflow.objects.matching(asked["search"])
        if asked["status"]:
            workflows = workflows.filter(status=asked["status"])
        if asked["since"]:
            workflows = workflows.filter(updated_at__gte=_moment(asked["since"], time.min))
        if asked["until"]:
            workflows = workflows.filter(created_at__lte=_moment(asked["until"], time.max))
        return finding.find(workflows, asked["q"], asked["metadata"])

    def _visible(self, user_id: Any) -> QuerySet[Workflow]:
        """The plain list is one's own. A search also covers what is shared, unless `shared` says which."""
        asked = self.cleaned_data
        if asked["shared"]:
            return access.shared_with(user_id)
        covers_both = asked["shared"] is None and (asked["q"] or asked["metadata"])
        if covers_both and access.shares_for(user_id).exists():
            return access.readable_by(user_id)
        return access.owned_by(user_id)


def _moment(day: date, of_day: time) -> datetime:
    return timezone.make_aware(datetime.combine(day, of_day))
