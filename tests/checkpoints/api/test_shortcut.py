"""The route in front of Django keeps every rule that Django's own would."""

import httpx
import pytest
from knox.models import AuthToken

from tests.support.graphs import T, put
from threadfold import RemoteSaver
from threadfold.errors import BadToken, TooLarge
from threadfold.http import to_wire


def call(url, api, **headers):
    body = to_wire({"address": ["t", "", None]})
    headers = {"Authorization": f"Bearer {api.token}", **headers}
    return httpx.post(f"{url}/api/v1/saver/get/", content=body, headers=headers)


def test_a_call_is_answered_without_django_and_logged(url, api, caplog):
    put(RemoteSaver(url, api.token), T, {"x": "private"})
    answer = call(url, api)
    assert (answer.status_code, "Referrer-Policy" in answer.headers) == (200, False)
    assert answer.headers["X-Request-ID"]
    assert "POST '/api/v1/saver/get/' 200" in caplog.text
    assert answer.content == call(url, api, Origin="http://page.test").content  # which Django answers


def test_a_revoked_token_stops_at_once(url, api):
    saver = RemoteSaver(url, api.token)
    config = put(saver, T, {})
    AuthToken.objects.all().delete()
    with pytest.raises(BadToken):
        put(saver, config, {})


def test_the_host_check_and_the_redirect_to_https_apply(url, api, settings):
    assert call(url, api, Host="elsewhere.test").status_code == 400
    settings.SECURE_SSL_REDIRECT = True
    assert "Referrer-Policy" in call(url, api).headers  # Django got it


def test_the_limits_apply_also_to_a_call_that_is_made_of_chunks(url, api, settings):
    saver, value = RemoteSaver(url, api.token), " ".join(map(str, range(20_000)))
    config = put(saver, T, {"x": value})
    settings.THREADFOLD_MAX_CHECKPOINT_BYTES = 300_000
    with pytest.raises(TooLarge, match="300,000 bytes"):
        saver.put_writes(config, [("x", [value] * 3)], "task")
    settings.THREADFOLD_MAX_BODY_BYTES = 10_000
    with pytest.raises(TooLarge, match="10,000 bytes"):
        put(saver, config, {"x": value[::-1]})
