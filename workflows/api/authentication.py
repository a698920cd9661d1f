"""DRF's side of the check in `workflows.tokens`."""

from typing import Any

from django.contrib.auth import get_user_model
from django.db import DEFAULT_DB_ALIAS
from knox.auth import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed

from threadfold.errors import BadToken
from workflows.tokens import user_id_for


class BearerAuthentication(TokenAuthentication):
    def authenticate_header(self, request: Any) -> str:
        return "Bearer"

    def authenticate_credentials(self, token: bytes) -> Any:
        try:
            user_id = user_id_for(token.decode("latin-1"))
        except BadToken as error:
            raise AuthenticationFailed(str(error)) from None
        # Most routes need only the id. Django reads any other field when it is first used.
        users = get_user_model()
        return users.from_db(DEFAULT_DB_ALIAS, [users._meta.pk.attname], [user_id]), None
