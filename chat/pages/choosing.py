"""Which branch a person sees, and remembering it for their next visit."""

from contextlib import suppress
from typing import Any

from chat.models import Bookmark, Tip
from chat.tree.conversation import Conversation
from chat.tree.strands import place_of
from threadfold.errors import NotFound
from workflows.db.connections import write_transaction
from workflows.models import Workflow


def choose(conversation: Conversation, user: Any, head: str | None, *, follow: bool) -> Tip | None:
    """The branch asked for, else the one that this person last chose, else the newest."""
    workflow = conversation.workflow
    bookmarks = Bookmark.objects.filter(workflow=workflow, user=user, newest_ts=workflow.newest_ts)
    marked = bookmarks.values_list("head_ts", flat=True).first()
    if not head and marked:
        with suppress(NotFound):  # the checkpoint has been removed since
            return conversation.tip(marked)
    tip = conversation.tip(head)
    if tip is None or not head:
        return tip
    if follow:
        tip = conversation.tip(_end_of_branch(conversation, tip))
        assert tip
    # A visit to an earlier point, as the Back button makes, chooses the whole branch.
    chosen = _end_of_branch(conversation, tip) if conversation.goes_on(tip) else tip.header.thread_ts
    if chosen != (marked or workflow.newest_ts):
        with write_transaction():
            Bookmark.objects.update_or_create(
                workflow=Workflow.objects.locked(workflow.pk),
                user=user,
                defaults={"head_ts": chosen, "newest_ts": workflow.newest_ts},
            )
    return tip


def _end_of_branch(conversation: Conversation, tip: Tip) -> str:
    return (conversation.strands.newest_end(place_of(tip)) or tip).header.thread_ts
