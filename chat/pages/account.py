"""The user's e-mail address, shares and API tokens."""

import uuid
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from chat.live import mail
from chat.pages.base import page, render
from chat.pages.shares import ShareForm
from workflows import sharing
from workflows.db.connections import write_transaction
from workflows.models import TokenDetails
from workflows.tokens import MAX_DAYS, create_token, tokens_of

_USED_FORMS = "threadfold_token_forms"  # in the session


class _EmailForm(forms.Form):
    email = forms.EmailField(required=False, max_length=254, label="E-mail address", label_suffix="")


class _TokenForm(forms.Form):
    name = forms.CharField(required=False, max_length=TokenDetails.LONGEST_NAME, label_suffix="")
    days = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=MAX_DAYS,
        label="Days until it expires",
        label_suffix="",
        widget=forms.NumberInput({"placeholder": "Never"}),
    )
    # Reload posts the same one again.
    form_id = forms.UUIDField(required=False, initial=uuid.uuid4, widget=forms.HiddenInput)


class _RevokeForm(forms.Form):
    key = forms.CharField()


@page("GET", "POST")
def show(request: HttpRequest) -> HttpResponse:
    user: Any = request.user
    form = _EmailForm(request.POST if "email" in request.POST else None, initial={"email": user.email})
    share_form = ShareForm(request.POST if "name" in request.POST else None)
    if form.is_valid():
        user.email = form.cleaned_data["email"]
        user.save(update_fields=["email"])
        messages.info(request, "Your e-mail address was saved.")
        return redirect("account")
    if share_form.share(request, None):
        return redirect("account")
    context = {
        "form": form,
        "can_send_mail": mail.is_configured(),
        "share_form": share_form,
        "shares": sharing.made_by(user.pk).select_related("workflow"),
    }
    return render(request, "account/page.html", context, 400 if share_form.errors else 200)


@page("GET", "POST")
def tokens(request: HttpRequest) -> HttpResponse:
    form, token = _TokenForm(request.POST if request.method == "POST" else None), None
    if form.is_valid():
        if _is_repeated(request, form.cleaned_data["form_id"]):
            messages.info(request, "That token was already created. It is shown only once.")
            return redirect("tokens")
        # Shown in this answer and not after a redirect, which would have to store it.
        token = create_token(request.user, form.cleaned_data["days"], form.cleaned_data["name"])
        form = _TokenForm()
    context = {
        "form": form,
        "token": token,
        "tokens": tokens_of(request.user),
        "now": timezone.now(),
        "server": request.build_absolute_uri("/").rstrip("/"),
    }
    return render(request, "tokens/page.html", context)


def _is_repeated(request: HttpRequest, form_id: uuid.UUID | None) -> bool:
    if form_id is None:
        return False
    used = request.session.get(_USED_FORMS, [])
    request.session[_USED_FORMS] = list({*used, form_id.hex})
    return form_id.hex in used


@page("POST")
def revoke(request: HttpRequest) -> HttpResponse:
    form = _RevokeForm(request.POST)
    token = tokens_of(request.user).filter(token_key=form.data["key"]).first() if form.is_valid() else None
    if token and "confirmed" not in request.POST:
        return render(request, "tokens/revoke.html", {"token": token, "now": timezone.now()})
    if token:
        with write_transaction():
            token.delete()
        messages.info(request, "The token was revoked.")
    return redirect("tokens")
