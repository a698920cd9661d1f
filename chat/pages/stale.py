"""The answer to a form with the wrong CSRF token, which is usually from a tab older than the last login."""

from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from chat.pages.base import came_from, render


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """It never offers to send the same form again, since another site may have written it."""
    context = {
        "back": came_from(request),
        "logging_out": request.path == reverse("logout"),
        "draft": request.POST.get("content"),
        "reason": reason,
    }
    return render(request, "account/stale.html", context, 403)
