"""Starting and ending shares. What a share allows is in `workflows.access`."""

from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.db.models import Q, QuerySet

from threadfold.errors import Invalid, NotFound
from workflows import access, users
from workflows.db import connections
from workflows.models import Share, Workflow


def made_by(owner_id: Any) -> QuerySet[Share]:
    return Share.objects.filter(owner=owner_id).select_related("user", "group").order_by("pk")


def covering(workflow: Workflow) -> QuerySet[Share]:
    """The shares that let someone read this workflow."""
    return made_by(workflow.owner_id).filter(Q(workflow=workflow) | Q(workflow=None))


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


def get(owner_id: Any, share_id: int) -> Share:
    share = made_by(owner_id).filter(pk=share_id).first()
    if share is None:
        raise NotFound("No such share.")
    return share


def end(owner_id: Any, share_id: int) -> None:
    with connections.write_transaction():
        get(owner_id, share_id).delete()


def overlapping(share: Share) -> QuerySet[Share]:
    """The owner's other shares through which this one's user or group reads some of the same workflows."""
    others = access.shares_for(share.user_id) if share.user_id else Share.objects.filter(group=share.group_id)
    if share.workflow_id:
        others = others.filter(Q(workflow=share.workflow_id) | Q(workflow=None))
    return made_by(share.owner_id).filter(pk__in=others).exclude(pk=share.pk)


def _user(name: str, owner_id: Any) -> Any:
    model: Any = get_user_model()
    people = users.active().exclude(pk__in=users.end_users())
    found = _named(people, model.USERNAME_FIELD, model.normalize_username(name), "user")
    if found.pk == owner_id:
        raise Invalid("You can already read your own conversations.", field="user")
    return found


def _group(name: str) -> Any:
    return _named(Group.objects.all(), "name", name, "group")


def _named(rows: QuerySet[Any], field: str, name: str, kind: str) -> Any:
    """The row with this name, or else the only one whose name differs in its letter case.

    The names are compared here because SQLite knows the case of ASCII letters only.
    """
    names = map(str, rows.values_list(field, flat=True))
    alike = [each for each in names if each.casefold() == name.casefold()]
    if not alike:
        raise Invalid(f"There is no {kind} named “{name}”.", field=kind)
    if len(alike) > 1 and name not in alike:
        raise Invalid(f"Several {kind}s are named “{name}”. Type it with its exact capitals.", field=kind)
    return rows.get(**{field: name if name in alike else alike[0]})
