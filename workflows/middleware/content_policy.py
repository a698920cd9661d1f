"""The content security policy: nothing inline, and nothing from another host."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

_Respond = Callable[[HttpRequest], HttpResponse]
_POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)


def content_security_policy(respond: _Respond) -> _Respond:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = respond(request)
        viewer = request.resolver_match and request.resolver_match.url_name == "api_docs"
        styles = "; style-src 'self' 'unsafe-inline'" if viewer else ""  # Swagger UI needs them
        response.setdefault("Content-Security-Policy", _POLICY + styles)
        return response

    return middleware
