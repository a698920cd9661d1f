"""End users: the people whom a project's `auth` lets in, each with an account that cannot log in."""

import secrets
from typing import Any

from django.contrib.auth import get_user_model
from django.db import IntegrityError
from langgraph_sdk import Auth

from chat.engine import project
from chat.models.sdk import EndUser
from threadfold.errors import Invalid
from workflows.db import rows
from workflows.db.connections import write_transaction
from workflows.limits import storable
from workflows.models import Workflow


class User(dict[str, Any]):
    """What `@auth.authenticate` returned. As on LangGraph's server, its keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def project_auth() -> Auth | None:
    current = project.current()
    if current is None or current.file.auth is None:
        return None
    found = current.resolve(current.file.auth.path)
    if not isinstance(found, Auth) or found._authenticate_handler is None:  # noqa: SLF001 (no public way)
        raise Invalid(f"{current.path}: auth.path must name an Auth with an @auth.authenticate handler.")
    return found


def user_for_owner(workflow: Workflow) -> dict[str, Any]:
    """The user of a run that the project's `auth` did not see, such as one from the pages.

    In a project with `auth`, a prefix keeps the graph from taking a person for the end user of the same name.
    """
    end_user = rows.first(EndUser, account_id=workflow.owner_id)
    name = end_user.identity if end_user else workflow.owner.get_username()
    identity = f"threadfold:{name}" if is_configured() and not end_user else name
    return {"identity": identity, "display_name": name, "is_authenticated": True, "permissions": []}


def is_configured() -> bool:
    current = project.current()
    return bool(current and current.file.auth)


def account_for(identity: str) -> Any:
    """The identity's own account, which is created on first use. It is never an existing person's."""
    if not identity or len(identity) > EndUser.LONGEST_IDENTITY or storable(identity) != identity:
        raise Invalid(f"An identity must be text of 1 to {EndUser.LONGEST_IDENTITY} characters.")
    known = EndUser.objects.select_related("account").filter(identity=identity)
    if end_user := known.first():
        return end_user.account
    users = get_user_model()
    account = users(**{users.USERNAME_FIELD: f"{identity[:100]} (end user {secrets.token_hex(4)})"})
    account.set_unusable_password()
    try:
        with write_transaction():
            account.save()
            EndUser.objects.create(account=account, identity=identity)
    except IntegrityError:  # another request with this identity was quicker
        return known.get().account
    return account
