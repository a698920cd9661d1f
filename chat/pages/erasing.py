"""The page that says what goes with a message, and deletes it."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from chat.erasing.checks import NotDeletable
from chat.erasing.deletion import delete_branch
from chat.erasing.messages import BranchDeletion
from chat.pages.base import link, page, render
from chat.pages.queries import Query
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from threadfold.errors import NotFound
from workflows import sharing
from workflows.limits import MAX_ID_LENGTH
from workflows.models import Workflow

_MOST_LISTED = 5


class _MessageQuery(Query):
    thread_ts = forms.CharField(strip=False)
    message_id = forms.CharField(strip=False)


class _TitleForm(forms.Form):
    title = forms.CharField(
        required=False,
        max_length=MAX_ID_LENGTH,
        label="The title stays",
        label_suffix="",
        help_text="Rename it here if it gives away what you are deleting.",
    )


@page("GET", "POST")
def delete(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    asked = _MessageQuery.of(request)
    form = _TitleForm(request.POST if "title" in request.POST else None, initial={"title": workflow.title})
    if request.method != "POST" or form.errors:
        return _confirmation(request, workflow, form)
    title = form.cleaned_data["title"] if form.is_bound and form.has_changed() else None
    try:
        head = delete_branch(workflow, **asked, title=title)
    except NotDeletable as refusal:
        workflow.reload()
        return _confirmation(request, workflow, form, refusal)
    except NotFound:  # a double click sends the form twice, but the form may also be out of date
        unsure = "The message is deleted already, or the conversation has changed. Check that it is gone."
        messages.warning(request, unsure)
        return redirect(link(workflow))
    messages.info(request, "The message is deleted, with all that followed it.")
    return redirect(link(workflow, head=head))


def _confirmation(
    request: HttpRequest, workflow: Workflow, form: _TitleForm, refusal: NotDeletable | None = None
) -> HttpResponse:
    deletion = BranchDeletion(Conversation(workflow), **_MessageQuery.of(request))
    following = deletion.deleted[1:]
    context = {
        "workflow": workflow,
        "deletion": deletion,
        "following": following,
        "listed": following[:_MOST_LISTED],
        "unlisted": len(following[_MOST_LISTED:]),
        "repeats": [(entry, _address(deletion, entry)) for entry in deletion.repeats[:_MOST_LISTED]],
        "title_form": form if workflow.title and not deletion.takes_title else None,
        "shares": sharing.covering(workflow),
        "refusal": refusal,
        "back": _address(deletion, deletion.target),
    }
    return render(request, "erase/page.html", context, refusal.status if refusal else 200)


def _address(deletion: BranchDeletion, entry: Entry) -> str:
    return link(
        deletion.conversation.workflow, head=deletion.conversation.fork_thread_ts(entry), at=entry.node.depth
    )
