"""The flags in the admin, with a sentence on each. `checkpoints` has the workflow's own page."""

from typing import Any, ClassVar

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from waffle import get_waffle_flag_model
from waffle.admin import FlagAdmin, delete_individually, disable_for_all, enable_for_all

from workflows.flags import WHEN_OFF

_FOR_SOME = ("percent", "users", "groups", "superusers", "staff", "authenticated")


class _FlagAdmin(FlagAdmin):
    """A flag that is missing counts as on, so Threadfold's own can be neither deleted nor renamed."""

    list_display: Any = ("name", "when_off", "everyone", "percent")
    list_filter: ClassVar[Any] = ()
    fields = ("name", "when_off", "everyone", *_FOR_SOME, "note")
    ordering = ("id",)
    actions: Any = (enable_for_all, disable_for_all, "delete_individually")

    def when_off(self, flag: Any) -> str:
        return WHEN_OFF.get(flag.name, "")

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        return ("name", "when_off") if _is_ours(obj) else ("when_off",)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return not _is_ours(obj) and super().has_delete_permission(request, obj)

    @admin.action(description="Delete selected", permissions=["delete"])
    def delete_individually(self, request: HttpRequest, queryset: QuerySet) -> None:
        if ours := [flag.name for flag in queryset if _is_ours(flag)]:
            refusal = (
                f"Nothing was deleted. Without its flag, a feature is on for everyone: {', '.join(ours)}."
            )
            self.message_user(request, refusal, messages.ERROR)
        else:
            delete_individually(self, request, queryset)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        overridden = [str(form[name].label) for name in _FOR_SOME if form.cleaned_data[name]]
        if obj.everyone is not None and overridden:
            warning = (
                f"Everyone is {'Yes' if obj.everyone else 'No'}, so these have no effect: "
                f"{', '.join(overridden)}. Set Everyone to Unknown to use them."
            )
            self.message_user(request, warning, messages.WARNING)


def _is_ours(flag: Any) -> bool:
    return flag is not None and flag.name in WHEN_OFF


if not admin.site.is_registered(get_waffle_flag_model()):
    admin.site.register(get_waffle_flag_model(), _FlagAdmin)
