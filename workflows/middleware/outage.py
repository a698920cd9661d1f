"""Turns a lost database into an answer that says to try again."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.deprecation import MiddlewareMixin

from workflows.db.connections import OUTAGES, outage
from workflows.db.statements import query
from workflows.errors import Unavailable

RETRY_AFTER = {"Retry-After": "1"}


class OutageMiddleware(MiddlewareMixin):
    async_capable = False  # as the last middleware, it keeps all those before it in one thread

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if not isinstance(exception, (*OUTAGES, Unavailable)):
            return None
        error = outage()
        if request.get_preferred_type(["application/json", "text/html"]) == "text/html":
            return HttpResponse(str(error), "text/plain", error.status, headers=RETRY_AFTER)
        return JsonResponse(
            {"detail": str(error), "code": error.code}, status=error.status, headers=RETRY_AFTER
        )


def healthz(request: HttpRequest) -> HttpResponse:
    query("SELECT 1")
    return JsonResponse({"status": "ok"})
