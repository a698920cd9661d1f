"""The flags in the admin, with a sentence on each. `checkpoints` has the workflow's own page."""

from typing import Any, ClassVar

from django.contrib import admin, messages
from django.contrib.admin.widgets import AutocompleteSelectMultiple
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest
from waffle import get_waffle_flag_model
from waffle.admin import FlagAdmin, delete_individually, disable_for_all, enable_for_all

from workflows.flags import WHEN_OFF

_FOR_SOME = ("percent", "users", "groups", "superusers", "staff", "authenticated")


class _UserSearch(AutocompleteSelectMultiple):
    def optgroups(self, name: str, value: Any, attrs: Any = None) -> Any:
        """Django looks up whatever was posted, also a name that the field has just refused as an id."""
        try:
            return super().optgroups(name, value, attrs)
        except (ValueError, ValidationError):
            return super().optgroups(name, [], attrs)


class _FlagAdmin(FlagAdmin):
    """A flag that is missing counts as on, so Threadfold's own can be neither deleted nor renamed."""

    list_display: Any = ("name", "when_off", "everyone", "percent")
    list_filter: ClassVar[Any] = ()
    fields = ("name", "when_off", "everyone", *_FOR_SOME, "note")
    ordering = ("id",)
    actions: Any = (enable_for_all, disable_for_all, "delete_individually")

    def when_off(self, flag: Any) -> str:
        return WHEN_OFF.get(flag.name, "")

    def formfield_for_dbfield(self, db_field: Any, *args: Any, **kwargs: Any) -> Any:
        """Waffle's own box for users takes only ids, and crashes on a name."""
        if db_field.name != "users":
            return super().formfield_for_dbfield(db_field, *args, **kwargs)
        if not self.admin_site.is_registered(db_field.related_model):  # another project's may not be
            return db_field.formfield()
        meta, help_text = db_field.related_model._meta, "Activate this flag for these users."
        if not kwargs["request"].user.has_perm(f"{meta.app_label}.view_{meta.model_name}"):
            help_text += f" To search for one, you need the permission “Can view {meta.verbose_name}”."
        return db_field.formfield(widget=_UserSearch(db_field, self.admin_site), help_text=help_text)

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
