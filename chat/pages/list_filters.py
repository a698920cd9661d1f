"""What the list of workflows can be narrowed by."""

import re
from datetime import date, datetime, time, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import QuerySet
from django.http import QueryDict
from django.utils import timezone

from chat.models import Upload
from workflows import access
from workflows.models import Workflow
from workflows.search import finding, metadata

_BETWEEN_PAIRS = re.compile(r",\s*(?=[^,=]+=)")
_STATUSES = {"input_required": "Waiting", "running": "Running", "failed": "Failed", "idle": "Finished"}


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
        choices=[("", "Any"), *_STATUSES.items()],
    )
    metadata = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "team=support"}))
    since = _day("Active from")
    until = _day("Active until")
    shared = forms.NullBooleanField(widget=forms.HiddenInput)
    search = forms.CharField(required=False, widget=forms.HiddenInput)  # as in the API
    upload = forms.IntegerField(required=False, min_value=1, max_value=2**63 - 1, widget=forms.HiddenInput)
    added = forms.BooleanField(required=False, widget=forms.HiddenInput)  # only those that the upload created
    zone = forms.CharField(required=False, widget=forms.HiddenInput)  # the reader's time zone, for the days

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

    @property
    def is_narrowed(self) -> bool:
        return any(field.data for field in self if field.name not in ("shared", "zone"))

    def clean_zone(self) -> tzinfo:
        try:
            return ZoneInfo(self.cleaned_data["zone"])
        except (ValueError, OSError, ZoneInfoNotFoundError):
            return timezone.get_current_timezone()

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
        if asked["upload"]:
            held: Any = Upload.added if asked["added"] else Upload.conversations
            rows = held.through.objects.filter(upload=asked["upload"], upload__owner=user_id)
            workflows = workflows.filter(pk__in=rows.values("workflow"))
        if asked["status"]:
            workflows = workflows.filter(status=asked["status"])
        if asked["since"]:
            workflows = workflows.filter(
                updated_at__gte=datetime.combine(asked["since"], time.min, asked["zone"])
            )
        if asked["until"]:
            workflows = workflows.filter(
                created_at__lte=datetime.combine(asked["until"], time.max, asked["zone"])
            )
        return finding.find(workflows, asked["q"], asked["metadata"])

    def _visible(self, user_id: Any) -> QuerySet[Workflow]:
        """The plain list is one's own. A search also covers what is shared, unless `shared` says which."""
        asked = self.cleaned_data
        if asked["shared"]:
            return access.shared_with(user_id)
        covers_both = asked["shared"] is None and (asked["q"] or asked["metadata"])
        if covers_both and access.has_shares(user_id):
            return access.readable_by(user_id)
        return access.owned_by(user_id)
