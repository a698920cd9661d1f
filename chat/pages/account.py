"""The user's e-mail address and API tokens."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from knox.models import get_token_model

from chat.pages.base import page, render
from workflows.limits import storable
from workflows.tokens import MAX_DAYS, create_token


class _EmailForm(forms.Form):
    email = forms.EmailField(required=False, max_length=254, label="E-mail address")


class _TokenForm(forms.Form):
    days = forms.IntegerField(required=False, min_value=1, max_value=MAX_DAYS, label="Days until it expires")


@page("GET", "POST")
def show(request: HttpRequest) -> HttpResponse:
    user: Any = request.user
    form = _EmailForm(request.POST or None, initial={"email": user.email})
    if form.is_valid():
        user.email = form.cleaned_data["email"]
        user.save(update_fields=["email"])
        messages.info(request, "Your e-mail address was saved.")
        return redirect("account")
    return render(request, "account/page.html", {"form": form})


@page("GET", "POST")
def tokens(request: HttpRequest) -> HttpResponse:
    form = _TokenForm(request.POST if request.method == "POST" else None)
    context = {
        "form": form,
        # Shown in this answer and not after a redirect, which would have to store it.
        "token": form.is_valid() and create_token(request.user, form.cleaned_data["days"]),
        "tokens": get_token_model().objects.filter(user=request.user).order_by("-created"),
        "server": request.build_absolute_uri("/").rstrip("/"),
    }
    return render(request, "tokens/page.html", context)


@page("POST")
def revoke(request: HttpRequest) -> HttpResponse:
    key = storable(request.POST.get("key", ""))
    if get_token_model().objects.filter(user=request.user, token_key=key).delete()[0]:
        messages.info(request, "The token was revoked.")
    return redirect("tokens")
