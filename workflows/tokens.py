"""API tokens: made by knox, stored hashed, sent as `Authorization: Bearer`."""

from contextlib import suppress
from datetime import timedelta
from functools import cache
from typing import Any

from django.contrib.auth import get_user_model
from django.db import DatabaseError
from django.db.models import QuerySet
from django.utils import timezone
from knox.crypto import hash_token
from knox.models import get_token_model

from threadfold.errors import BadToken
from workflows import users
from workflows.db import connections, statements
from workflows.models import TokenDetails

MAX_DAYS = 36_500
# A token's use is written down once in this long, so that most requests write nothing.
USE_NOTED_EVERY = timedelta(minutes=10)

_CHECK = """
SELECT token.user_id, {is_active}, details.last_used_at > %s
FROM {tokens} token
JOIN {users} account ON account.{user_key} = token.user_id
LEFT JOIN workflows_tokendetails details ON details.token_id = token.digest
WHERE token.digest = %s AND (token.expiry IS NULL OR token.expiry > %s)
"""


def create_token(user: Any, days: float | None = None, name: str = "") -> str:
    lifetime = None if days is None else timedelta(days=days)
    with connections.write_transaction():
        row, token = get_token_model().objects.create(user, expiry=lifetime)
        TokenDetails.objects.create(token=row, name=name)
    return str(token)


def tokens_of(user: Any) -> QuerySet:
    """Those made before tokens had names, or in the admin, may have no `details`."""
    return get_token_model().objects.filter(user=user).select_related("details").order_by("-created")


def user_id_for(token: str) -> Any:
    """Whose token this is, in one query. `BadToken` if it is nobody's, or its user is inactive."""
    now, digest = timezone.now(), hash_token(token)
    stored = connections.current().ops.adapt_datetimefield_value
    found = statements.query(_check_sql(), [stored(now - USE_NOTED_EVERY), digest, stored(now)])
    if not found:
        raise BadToken("The token is wrong, expired or revoked.")
    [(stored_id, is_active, use_is_noted)] = found
    user_id = get_user_model()._meta.pk.to_python(stored_id)
    if is_active is None:  # in this user model it is not a column
        is_active = users.active().get(pk=user_id).is_active
    if not is_active:
        raise BadToken("User inactive or deleted.")
    if not use_is_noted:
        # The request goes on without the note if the disk is full, or the token has just been revoked.
        with suppress(DatabaseError), connections.write_transaction():
            TokenDetails.objects.update_or_create(token_id=digest, defaults={"last_used_at": now})
    return user_id


@cache
def _check_sql() -> str:
    """A project may have its own models for users and tokens."""
    quote, model = connections.current().ops.quote_name, get_user_model()._meta
    return _CHECK.format(
        tokens=quote(get_token_model()._meta.db_table),
        users=quote(model.db_table),
        user_key=quote(str(model.pk.column)),
        is_active="account.is_active" if users.has_field("is_active") else "NULL",
    )
