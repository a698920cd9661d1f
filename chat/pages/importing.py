"""The Import page: an upload, its progress and its summary."""

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django_htmx.http import HttpResponseClientRefresh

from chat.models import Upload
from chat.pages.base import page, render
from chat.transcripts import uploads
from chat.transcripts.summary import Summary
from threadfold.errors import Conflict, NotFound
from workflows.conf import options
from workflows.uploads import with_ticket


class _UploadForm(forms.Form):
    file = forms.FileField(
        label="File to import", label_suffix="", widget=forms.FileInput({"aria-describedby": "formats"})
    )


@page("GET", "POST")
def upload(request: HttpRequest) -> HttpResponse:
    form = _UploadForm(request.POST, request.FILES) if request.method == "POST" else _UploadForm()
    if form.is_valid():
        file = form.cleaned_data["file"]
        try:
            return redirect("import", uploads.start(request.user.pk, file.name, file).pk)
        except Conflict as error:
            form.add_error("file", str(error))
    context = {
        "form": form,
        "action": with_ticket(reverse("imports")),
        "limit": options.MAX_UPLOAD_BYTES,
        "uploads": Upload.objects.filter(owner=request.user.pk),
    }
    return render(request, "imports/page.html", context, 400 if form.errors else 200)


@page("GET", "POST")
def show(request: HttpRequest, upload_id: int) -> HttpResponse:
    """A POST stops the import."""
    found = Upload.objects.filter(owner=request.user.pk, pk=upload_id).first()
    if found is None:
        raise NotFound("There is no such import. Only the reports of your last ten are kept.")
    if request.method == "POST":
        uploads.stop(found)
        return redirect("import", found.pk)
    if "HX-Request" in request.headers and not found.running:
        return HttpResponseClientRefresh()
    summary = Summary(**found.summary)
    context = {"upload": found, "summary": summary, "notes": summary.notes(found.owner_id)}
    return render(request, "imports/report.html", context)
