"""What holds for every request, whatever its route."""

import logging
from datetime import timedelta

import httpx
import pytest
from axes.models import AccessAttempt
from django.db.models import F
from django.test import Client


def log_in(url, password, forwarded_for="203.0.113.7"):
    csrf = "x" * 32
    return httpx.post(
        f"{url}/accounts/login/",
        data={"username": "ada", "password": password, "csrfmiddlewaretoken": csrf},
        headers={"Cookie": f"csrftoken={csrf}", "X-Forwarded-For": forwarded_for},
    ).status_code


def test_a_token_gets_the_host_check_and_the_security_headers(api, url):
    headers = {"Authorization": f"Bearer {api.token}"}
    with httpx.Client(base_url=f"{url}/api/v1/", headers=headers) as client:
        response = client.get("workflows/")
        assert response.status_code == 200
        assert {"content-security-policy", "x-content-type-options", "x-request-id"} <= set(response.headers)
        assert client.get("workflows/", headers={"Host": "other.example.com"}).status_code == 400
        assert [client.get(path).status_code for path in ("docs/", "none/")] == [200, 404]


def test_a_wrong_token_beside_a_login_is_no_way_around_the_csrf_check(api):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(api.user)
    for header, status in (("Bearer wrong", 401), ("Bearer ", 401), ("Other", 403)):
        response = browser.post(
            "/api/v1/workflows/", {}, "application/json", headers={"Authorization": header}
        )
        assert response.status_code == status


@pytest.mark.postgres
@pytest.mark.parametrize("forwarded_for", ["unknown", "_hidden", "fe80::1%eth0", "203.0.113.7:4711"])
def test_a_login_works_whatever_a_proxy_gives_as_the_address(url, forwarded_for):
    assert log_in(url, "wrong", forwarded_for) == 200
    assert log_in(url, "correct horse", forwarded_for) == 302


@pytest.mark.parametrize("forwarded_for", ["203.0.113.7", "unknown"])
def test_a_lockout_ends_after_15_minutes_although_the_tries_go_on(url, forwarded_for):
    def wait(minutes):
        AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=minutes))

    assert [log_in(url, "wrong", forwarded_for) for _ in range(5)] == [200, 200, 200, 200, 429]
    wait(14)
    assert log_in(url, "correct horse", forwarded_for) == log_in(url, "wrong", forwarded_for) == 429
    wait(2)
    assert log_in(url, "correct horse", forwarded_for) == 302


def test_a_lockout_holds_only_for_its_address(url):
    assert [log_in(url, "wrong") for _ in range(5)][-1] == 429
    assert log_in(url, "correct horse", "203.0.113.8") == 302


def test_no_log_or_table_holds_an_api_key(user, caplog, monkeypatch):
    def fail(connection):
        raise RuntimeError

    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr("workflows.middleware.outage.check_space", fail)
    client = Client(headers={"X-Api-Key": "lsv2_private"}, raise_request_exception=False)
    assert client.get("/healthz").status_code == 500
    client.post("/api/langgraph/threads", {}, "application/json")
    client.post("/accounts/login/", {"username": "ada", "password": "wrong"})
    assert "/healthz" in caplog.text
    assert "lsv2_private" not in caplog.text + str(AccessAttempt.objects.values().get())
