from datetime import timedelta

import pytest
from django.utils import timezone
from knox.models import AuthToken

from tests.support.api import command
from threadfold.errors import BadToken
from workflows.models import TokenDetails
from workflows.tokens import create_token, user_id_for


def test_the_check_is_one_query_and_notes_a_use_now_and_then(user, django_assert_num_queries):
    token = command("token", "ada", "--name", "Nightly job").strip()
    assert list(TokenDetails.objects.values_list("name", "last_used_at")) == [("Nightly job", None)]
    assert user_id_for(token) == user.pk
    with django_assert_num_queries(1):
        assert user_id_for(token) == user.pk
    earlier = timezone.now() - timedelta(minutes=11)
    TokenDetails.objects.update(last_used_at=earlier)
    user_id_for(token)
    assert TokenDetails.objects.get().last_used_at > earlier


def test_a_token_from_before_tokens_had_details_works(user):
    _, token = AuthToken.objects.create(user, expiry=None)
    assert user_id_for(token) == user.pk
    assert TokenDetails.objects.get().last_used_at


def test_a_wrong_or_expired_token_and_an_inactive_user_are_refused(user):
    valid, expired = create_token(user, 1), create_token(user, -0.001)
    assert user_id_for(valid) == user.pk
    for token in ("wröng", expired):
        with pytest.raises(BadToken):
            user_id_for(token)
    user.is_active = False
    user.save()
    with pytest.raises(BadToken):
        user_id_for(valid)
