"""Turns a failure of the database into an answer that names it."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.deprecation import MiddlewareMixin

from threadfold.errors import Unavailable
from workflows.db import connections, statements
from workflows.db.failures import DatabaseFault, check_space
from workflows.refusals import error_body, error_headers


class OutageMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        error = connections.explained(exception)
        if not isinstance(error, (Unavailable, DatabaseFault)):
            return None
        headers = error_headers(error)
        if request.get_preferred_type(["application/json", "text/html"]) == "text/html":
            return HttpResponse(str(error), "text/plain", error.status, headers=headers)
        return JsonResponse(error_body(error), status=error.status, headers=headers)


def healthz(request: HttpRequest) -> HttpResponse:
    lock = " FOR UPDATE" if connections.is_postgres() else ""  # a read-only server refuses it
    statements.query(f"SELECT 1 FROM workflows_workflow WHERE id = 0{lock}")
    check_space(connections.current())
    return JsonResponse({"status": "ok"})
