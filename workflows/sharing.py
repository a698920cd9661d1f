"""Starting and ending shares. What a share allows is in `workflows.access`."""

from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db.models import QuerySet

from threadfold.errors import Invalid, NotFound
from workflows import access, users
from workflows.db import connections
from workflows.models import Share, Workflow


def made_by(owner_id: Any) -> QuerySet[Share]:
    return Share.objects.filter(owner=owner_id).select_related("user", "group").order_by("pk")


def start(owner_id: Any, workflow_id: int | None, *, user: str = "", group: str = "") -> tuple[Share, bool]:
    """Share one workflow, or all, with a user or a group, by name. Also gives whether the share is new."""
    if workflow_id is not None:
        access.to_change(owner_id, workflow_id)
    if bool(user) == bool(group):
        raise Invalid("Name either a user or a group.", field="user")
    reader = {"user": _user(user, owner_id)} if user else {"group": _group(group)}
    with connections.write_transaction():
        # One at a time for each owner: a share made twice would outlast being ended once.
        get_user_model()._default_manager.select_for_update(no_key=True).get(pk=owner_id)
        workflow = None if workflow_id is None else Workflow.objects.locked(workflow_id)
        return Share.objects.get_or_create(owner_id=owner_id, workflow=workflow, **reader)


def end(owner_id: Any, share_id: int) -> None:
    with connections.write_transaction():
        deleted, _ = Share.objects.filter(owner=owner_id, pk=share_id).delete()
    if not deleted:
        raise NotFound("No such share.")


def _user(name: str, owner_id: Any) -> Any:
    model = get_user_model()
    try:
        found = users.active().get(**{model.USERNAME_FIELD: model.normalize_username(name)})
    except (model.DoesNotExist, ValidationError, ValueError):
        raise Invalid(f"There is no user named “{name}”.", field="user") from None
    if found.pk == owner_id:
        raise Invalid("You can already read your own conversations.", field="user")
    return found


def _group(name: str) -> Group:
    found = Group.objects.filter(name=name).first()
    if found is None:
        raise Invalid(f"There is no group named “{name}”.", field="group")
    return found
