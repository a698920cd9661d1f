"""Django's admin, with Threadfold's front page and plain names for the sections of other apps."""

from django.apps import apps
from django.contrib.admin import apps as admin_apps

_SECTIONS = {"axes": "Logins", "knox": "API tokens", "waffle": "Feature flags", "procrastinate": "Job queue"}


class AdminConfig(admin_apps.AdminConfig):
    default_site = "config.admin_site.AdminSite"

    def ready(self) -> None:
        super().ready()
        for app in apps.get_app_configs():
            app.verbose_name = _SECTIONS.get(app.label, app.verbose_name)
