"""What every page does: ask for a login, find the workflow, and show a refusal."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from chat.messages.markdown import page_budget
from threadfold.errors import NotFound, ThreadfoldError, Unavailable
from workflows import access
from workflows.consistency import consistent_read
from workflows.limits import check_name, storable
from workflows.models import Workflow

_View = Callable[..., HttpResponse]


class _NoConversation(NotFound):
    code = "no_conversation"  # by which an open page knows that its share has ended


def page(
    *methods: str, open_to_readers: bool = False, download: bool = False, keep_packed: bool = False
) -> Callable[[_View], _View]:
    """A view with an `id` in its route gets the workflow in its place.

    A page that takes a POST is for the workflow's owner alone, unless it is `open_to_readers`.
    A `download` gives a file in place of a page, as does any address with a parameter of that name.
    A part of a row in the list should `keep_packed` its workflow.
    """
    find = access.to_read if open_to_readers or "POST" not in methods else access.to_change

    def decorate(view: _View) -> _View:
        @wraps(view)
        def guarded(request: HttpRequest, **kwargs: Any) -> HttpResponse:
            try:
                check_name("The address", "".join(map(str, request.GET.values())), None)
                if "id" in kwargs:
                    kwargs["workflow"] = _workflow(find, request, kwargs.pop("id"))
                    if request.method != "POST":
                        return consistent_read(
                            kwargs["workflow"], partial(view, request, **kwargs), keep_packed=keep_packed
                        )
                return view(request, **kwargs)
            except Unavailable:
                raise
            except ThreadfoldError as error:
                return render(request, "refusal.html", {"error": error}, error.status)

        allowed = [*methods, "HEAD"] if "GET" in methods else list(methods)
        return never_cache(_logged_in(require_http_methods(allowed)(guarded), download))

    return decorate


def _workflow(find: Callable[[Any, int], Workflow], request: HttpRequest, workflow_id: int) -> Workflow:
    try:
        return find(request.user.pk, workflow_id)
    except NotFound:
        raise _NoConversation("This conversation does not exist, or is no longer shared with you.") from None


def _logged_in(view: _View, download: bool) -> _View:
    """Sends others to log in, and from there back to the page that they were on."""

    @wraps(view)
    def checked(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        if request.user.is_authenticated:
            return view(request, **kwargs)
        if request.headers.get("HX-Request"):  # it would put the login form inside the page
            return HttpResponse("Your login has ended.", "text/plain", 401)
        if request.method == "POST":  # the way back is a GET, which a form's address may not take
            return redirect_to_login(came_from(request))
        if download or "download" in request.GET:  # a file would leave the login form on the screen
            return redirect_to_login(came_from(request, request.get_full_path()))
        return redirect_to_login(request.get_full_path())

    return checked


def came_from(request: HttpRequest, default: str = "") -> str:
    """The page of this site that sent the request, or else `default` or the list."""
    referer = request.headers.get("Referer", "")
    is_ours = url_has_allowed_host_and_scheme(referer, request.get_host())
    return referer if is_ours else default or reverse("workflows")


def render(request: HttpRequest, template: str, context: dict[str, Any], status: int = 200) -> HttpResponse:
    """A template that is given a `workflow` also gets `can_change`."""
    if "workflow" in context:
        context = {**context, "can_change": access.can_change(request.user.pk, context["workflow"])}
    with page_budget():
        html = render_to_string(template, context, request)
    # Stored text can hold a lone surrogate, which has no UTF-8.
    return HttpResponse(storable(html), status=status)


def link(workflow: Workflow, name: str = "conversation", **query: Any) -> str:
    """The address of a page. With `at`, it opens at the message of that depth."""
    given = {key: value for key, value in query.items() if value}
    return reverse(
        name, args=[workflow.pk], query=given, fragment=f"m{given['at']}" if "at" in given else None
    )


def panel(request: HttpRequest, name: str, **context: Any) -> HttpResponse:
    """A part of the conversation's page, which is also a page of its own."""
    part = f"{name}/panel.html"
    return render(
        request, part if request.headers.get("HX-Request") else "panel.html", {**context, "panel": part}
    )
