from django.test import Client


def test_a_token_skips_the_session_but_not_the_host_check_or_the_headers(api):
    response = api.client.get("/api/v1/workflows/")
    assert response.status_code == 200
    assert not hasattr(response.wsgi_request, "session")
    assert {"Content-Security-Policy", "X-Content-Type-Options", "X-Request-ID"} <= set(response.headers)
    assert api.client.get("/api/v1/workflows/", headers={"Host": "other.example.com"}).status_code == 400
    assert [api.client.get(f"/api/v1/{path}").status_code for path in ("docs/", "none/")] == [200, 404]


def test_a_wrong_token_beside_a_login_is_no_way_around_the_csrf_check(api):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(api.user)
    for header, status in (("Bearer wrong", 401), ("Bearer ", 401), ("Other", 403)):
        response = browser.post(
            "/api/v1/workflows/", {}, "application/json", headers={"Authorization": header}
        )
        assert response.status_code == status
