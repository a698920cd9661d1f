"""The flags in the admin, with a sentence on each. `checkpoints` has the workflow's own page."""

from typing import Any, ClassVar

from django.contrib import admin
from waffle import get_waffle_flag_model
from waffle.admin import FlagAdmin

from workflows.flags import WHEN_OFF


class _FlagAdmin(FlagAdmin):
    list_display: Any = ("name", "when_off", "everyone", "percent")
    list_filter: ClassVar[Any] = ()
    fields = ("name", "when_off", "everyone", "percent", "users", "groups", "staff", "authenticated", "note")
    readonly_fields = ("when_off",)
    ordering = ("id",)

    def when_off(self, flag: Any) -> str:
        return WHEN_OFF.get(flag.name, "")


if not admin.site.is_registered(get_waffle_flag_model()):
    admin.site.register(get_waffle_flag_model(), _FlagAdmin)
