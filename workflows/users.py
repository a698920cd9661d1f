"""The project's user model, which may lack fields that Django's own has."""

from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import QuerySet


def has_field(name: str) -> bool:
    return any(field.name == name for field in get_user_model()._meta.get_fields())


def active() -> QuerySet[Any]:
    everyone = get_user_model()._default_manager
    return everyone.filter(is_active=True) if has_field("is_active") else everyone.all()


def end_users() -> QuerySet[Any]:
    """The accounts that were made for the identities of a project's `auth`. Nobody logs in to one."""
    everyone = get_user_model()._default_manager
    has_chat_app = has_field("threadfold_end_user")
    return everyone.filter(threadfold_end_user__isnull=False) if has_chat_app else everyone.none()
