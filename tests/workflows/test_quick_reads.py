"""`messages/` takes a shorter way through the server than other routes, and must answer as they do."""

import httpx
import pytest
from django.test import Client
from knox.models import AuthToken

from tests.support.api import said

HEADERS = ("Content-Type", "Content-Security-Policy", "X-Content-Type-Options", "WWW-Authenticate")


@pytest.fixture
def status(api, url):
    """Of a request for a page of messages, if the tree's route answers it alike."""
    thread = api.create()
    thread.put("1", None, {"messages": said("hi")})

    def get(query="", **headers):
        quick, usual = (
            httpx.get(f"{url}/api/v1/{thread.path}{route}{query}", headers=headers)
            for route in ("messages/", "tree/")
        )
        assert quick.status_code == usual.status_code
        assert [quick.headers.get(name) for name in HEADERS] == [usual.headers.get(name) for name in HEADERS]
        assert quick.headers["X-Request-ID"]
        assert ('"hi"' in quick.text) == (quick.status_code == 200)
        return quick.status_code

    return get


def test_a_token_works_until_it_is_revoked_and_only_on_an_allowed_host(api, status):
    token = f"Bearer {api.token}"
    assert status(Authorization=token) == status("?unknown=%FF", Authorization=token) == 200
    assert status(Authorization=token, Host="other.example.com") == 400
    AuthToken.objects.all().delete()
    assert status(Authorization=token) == 401


def test_a_login_works_until_it_ends(user, status):
    browser = Client()
    browser.force_login(user)
    cookie = f"sessionid={browser.cookies['sessionid'].value}"
    assert status(Cookie=cookie) == 200
    browser.logout()
    assert status(Cookie=cookie) == status() == 401
