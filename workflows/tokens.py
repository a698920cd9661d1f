"""API tokens: made by knox, stored hashed, sent as `Authorization: Bearer`."""

from datetime import timedelta
from typing import Any

from django.utils import timezone
from knox.auth import TokenAuthentication
from knox.crypto import hash_token
from knox.models import get_token_model
from rest_framework.exceptions import AuthenticationFailed

MAX_DAYS = 36_500


def create_token(user: Any, days: float | None = None) -> str:
    _, token = get_token_model().objects.create(user, expiry=None if days is None else timedelta(days=days))
    return str(token)


class BearerAuthentication(TokenAuthentication):
    def authenticate_header(self, request: Any) -> str:
        return "Bearer"

    def authenticate_credentials(self, token: bytes) -> Any:
        """Knox's own method also reads every other token of the user, at each request."""
        tokens = get_token_model().objects.select_related("user").exclude(expiry__lt=timezone.now())
        for found in tokens.filter(digest=hash_token(token.decode("latin-1"))):
            return self.validate_user(found)
        raise AuthenticationFailed("The token is wrong, expired or revoked.")
