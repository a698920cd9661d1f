"""API tokens: made by knox, stored hashed, sent as `Authorization: Bearer`."""

from datetime import timedelta
from typing import Any

from knox.auth import TokenAuthentication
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
        if not token.isalnum():  # knox would fail on bytes that are not text
            raise AuthenticationFailed("Invalid token.")
        return super().authenticate_credentials(token)
