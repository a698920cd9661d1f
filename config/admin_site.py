"""The admin's front page: workflows first, and what is stored."""

import time
from typing import Any

from django.contrib import admin
from django.core.cache import cache
from django.http import HttpRequest
from django.template.response import TemplateResponse
from django.utils import timezone

from checkpoints.inspector import sizes

_FIRST_APPS = ["workflows", "checkpoints", "chat"]
_LARGEST = 5
_SLOW_SECONDS = 1
_KEPT_SECONDS = 900


class AdminSite(admin.AdminSite):
    site_header = site_title = "Threadfold admin"
    index_template = "admin/checkpoints/index.html"

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        places = {label: place for place, label in enumerate(_FIRST_APPS)}
        apps = super().get_app_list(request, app_label)
        return sorted(apps, key=lambda app: places.get(app["app_label"], len(places)))

    def index(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> TemplateResponse:
        from checkpoints.admin.terms import glossary  # its package needs this site to exist

        may_see = request.user.has_perms(["workflows.view_workflow", "checkpoints.view_checkpointheader"])
        context = {**_storage(), "terms": glossary("Workflow", "Full snapshots", "Packed")} if may_see else {}
        return super().index(request, {**context, **(extra_context or {})})


def _storage() -> dict[str, Any]:
    """Measuring visits every row, so a large installation shows its last figures for a while."""
    if kept := cache.get("threadfold.storage"):
        return dict(kept)
    started = time.monotonic()
    measured = {"storage": sizes.storage(_LARGEST), "measured_at": timezone.now()}
    if time.monotonic() - started > _SLOW_SECONDS:
        cache.set("threadfold.storage", measured, _KEPT_SECONDS)
    return measured
