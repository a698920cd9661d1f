"""Takes an API request that has a token straight to its view.

The middleware after this one serves browsers: sessions, CSRF, messages and failed logins. Under ASGI,
Django's own way to a view also passes between the event loop and a thread three times. Without
this, a request for a workflow or a small tree takes about 15% longer.
"""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.template.response import SimpleTemplateResponse
from django.urls import resolve

_Respond = Callable[[HttpRequest], HttpResponse]


def token_shortcut(respond: _Respond) -> _Respond:
    def middleware(request: HttpRequest) -> HttpResponse:
        has_token = request.META.get("HTTP_AUTHORIZATION", "").startswith("Bearer ")
        if not (has_token and request.path_info.startswith("/api/v1/")):
            return respond(request)
        match = request.resolver_match = resolve(request.path_info)
        response: HttpResponse = match.func(request, *match.args, **match.kwargs)
        return response.render() if isinstance(response, SimpleTemplateResponse) else response

    return middleware
