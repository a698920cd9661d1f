"""Runs in the admin, and deleting a user without listing every row that they own."""

from typing import Any

from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.models import User
from django.http import HttpRequest

from chat.models import Run
from checkpoints.admin.rows import OWNER, ReadOnly
from workflows.models import Workflow


@admin.register(Run)
class _RunAdmin(ReadOnly):
    list_display = ("id", "workflow", "status", "error", "created_at")
    list_select_related = ("workflow",)
    list_filter = ("status",)
    search_fields = ("head_ts__exact", "workflow__thread_id__exact", f"workflow__{OWNER}__exact")
    ordering = ("-created_at",)
    exclude = ("graph_input",)


class _UserAdmin(UserAdmin):
    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        owned = Workflow.objects.filter(owner__in=objs).count()
        lacking = {"workflow"} if owned and not request.user.has_perm("workflows.delete_workflow") else set()
        return [str(user) for user in objs], {"users": len(objs), "workflows": owned}, lacking, []


if admin.site.is_registered(User):
    admin.site.unregister(User)
    admin.site.register(User, _UserAdmin)
