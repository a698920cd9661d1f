"""Who is watching an event stream, and whether they still have access."""

from collections.abc import Collection
from typing import Any, NamedTuple, Self

from django.contrib.sessions.models import Session
from django.utils import timezone
from knox.crypto import hash_token
from knox.models import get_token_model
from rest_framework.request import Request

from threadfold.errors import NotFound, ThreadfoldError
from workflows import access, users
from workflows.api.authentication import BearerAuthentication
from workflows.models import Workflow
from workflows.tokens import BadToken


class Viewer(NamedTuple):
    workflow_id: int
    user_id: Any
    is_owner: bool
    token_digest: str = ""
    session_key: str = ""
    password_hash: str = ""  # set for a session, since changing the password ends it

    @classmethod
    def of(cls, request: Request, workflow: Workflow) -> Self:
        user: Any = request.user
        viewer = cls(workflow.pk, user.pk, access.can_change(user.pk, workflow))
        if isinstance(request.successful_authenticator, BearerAuthentication):
            return viewer._replace(token_digest=hash_token(request.headers["Authorization"].split()[1]))
        return viewer._replace(session_key=request.session.session_key or "", password_hash=user.password)


def refusals(viewers: Collection[Viewer]) -> dict[Viewer, ThreadfoldError]:
    """Return the viewers who have lost access, each with the error to end their stream with."""
    now = timezone.now()
    digests = {viewer.token_digest for viewer in viewers if viewer.token_digest}
    keys = {viewer.session_key for viewer in viewers if viewer.session_key}
    tokens = get_token_model().objects.filter(digest__in=digests).exclude(expiry__lte=now)
    sessions = Session.objects.filter(session_key__in=keys, expire_date__gt=now)
    valid = {*tokens.values_list("digest", flat=True), *sessions.values_list("session_key", flat=True)}
    passwords = dict(
        users.active().filter(pk__in={each.user_id for each in viewers}).values_list("pk", "password")
    )
    found: dict[Viewer, ThreadfoldError] = {}
    for viewer in viewers:
        if (
            (viewer.token_digest or viewer.session_key) not in valid
            or viewer.user_id not in passwords
            or (viewer.session_key and viewer.password_hash != passwords[viewer.user_id])
        ):
            found[viewer] = BadToken("The token or login has ended.")
        elif not viewer.is_owner and not access.can_read(viewer.user_id, viewer.workflow_id):
            found[viewer] = NotFound("No such workflow.")
    return found
