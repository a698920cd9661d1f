"""Runs in the admin, and guards on the pages that Django and other apps bring."""

from typing import Any

from django import forms
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.forms import AdminPasswordChangeForm, UserChangeForm
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest

from chat.models import Run
from checkpoints.admin.rows import OWNER, ReadOnly
from workflows.db import connections
from workflows.models import Workflow

_NOBODY_LEFT = "Nobody could manage the site without this superuser. Make another one first."


@admin.register(Run)
class _RunAdmin(ReadOnly):
    list_display = ("id", "workflow", "status", "error", "created_at")
    list_select_related = ("workflow",)
    list_filter = ("status",)
    search_fields = ("head_ts__exact", "workflow__thread_id__exact", f"workflow__{OWNER}__exact")
    ordering = ("-created_at",)
    # Each field is named, so that a run's input, config and context, which may hold secrets, are never shown.
    fields = ("workflow", "status", "error", "failed_node", "started_from", "last_checkpoint", "created_at")

    def started_from(self, run: Run) -> str:
        return run.start_ts

    def last_checkpoint(self, run: Run) -> str:
        return run.head_ts


def _are_the_last_managers(users: Any) -> bool:
    """Whether no other superuser can log in to the admin."""
    managers = User.objects.filter(is_superuser=True, is_staff=True, is_active=True)
    pks = set(managers.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX).values_list("pk", flat=True))
    return bool(pks) and pks <= {user.pk for user in users}


class _UserForm(UserChangeForm):
    def clean(self) -> dict[str, Any] | None:
        manages = all(self.cleaned_data.get(name) for name in ("is_superuser", "is_staff", "is_active"))
        if not manages and _are_the_last_managers([self.instance]):
            raise forms.ValidationError(_NOBODY_LEFT)
        return super().clean()


class _PasswordForm(AdminPasswordChangeForm):
    def clean(self) -> dict[str, Any] | None:
        if self.cleaned_data.get("usable_password") == "false" and _are_the_last_managers([self.user]):
            self.add_error("password1", _NOBODY_LEFT)
        return super().clean()


class _UserAdmin(UserAdmin):
    form = _UserForm
    change_password_form = _PasswordForm

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Django would load and list every row that the users own."""
        owned = Workflow.objects.filter(owner__in=objs).count()
        lacking = {"workflow"} if owned and not request.user.has_perm("workflows.delete_workflow") else set()
        protected = [_NOBODY_LEFT] if _are_the_last_managers(objs) else []
        return [str(user) for user in objs], {"users": len(objs), "workflows": owned}, lacking, protected

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        """The lock on the user holds off new workflows. `Workflow.delete` waits for a write in progress."""
        with connections.write_transaction():
            list(User.objects.select_for_update().filter(pk=obj.pk).values("pk"))
            for workflow in Workflow.objects.filter(owner=obj).order_by("pk"):
                workflow.delete()
            obj.delete()

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet) -> None:
        for user in queryset:
            self.delete_model(request, user)


def _replace(model: Any, model_admin: type[admin.ModelAdmin]) -> None:
    if admin.site.is_registered(model):
        admin.site.unregister(model)
        admin.site.register(model, model_admin)


_replace(User, _UserAdmin)

if apps.is_installed("procrastinate.contrib.django"):
    from procrastinate.contrib.django.admin import ProcrastinateJobAdmin
    from procrastinate.contrib.django.models import ProcrastinateJob

    class _JobAdmin(ProcrastinateJobAdmin):
        """Its actions ask for no permission, and would change a job behind its run's back."""

        actions: Any = None

    _replace(ProcrastinateJob, _JobAdmin)

if apps.is_installed("axes"):
    from axes.admin import AccessAttemptAdmin
    from axes.models import AccessAttempt

    class _AttemptAdmin(AccessAttemptAdmin):
        @admin.action(description="Clean up expired attempts", permissions=["delete"])
        def cleanup_expired_attempts(self, request: HttpRequest, queryset: QuerySet) -> None:
            super().cleanup_expired_attempts(request, queryset)

    _replace(AccessAttempt, _AttemptAdmin)
