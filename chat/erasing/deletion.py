"""Deleting a branch, in one transaction."""

import json

from django.utils import timezone

from chat.engine.admission import RunInProgress
from chat.erasing import checks
from chat.erasing.messages import BranchDeletion, path_hashes
from chat.erasing.plan import DeletionPlan
from chat.erasing.truncation import TruncatedCheckpoint
from chat.erasing.words import SHORTEST
from chat.live.status import Status, announce
from chat.messages.message import preview
from chat.models import ACTIVE_STATUSES, Bookmark, Upload
from chat.tree.conversation import Conversation
from chat.tree.indexer import reindex
from chat.tree.waiting import PendingStep
from checkpoints.store import quota
from checkpoints.store.reader import Reader
from checkpoints.store.removal import remove_rows
from threadfold.errors import RemovalRefused
from workflows.db import connections
from workflows.limits import storable
from workflows.models import Workflow

_LONGEST_TITLE = 255
_QUOTED_TITLE = 60  # the characters by which `transcripts.batch` names a conversation in a summary


def delete_branch(workflow: Workflow, thread_ts: str, message_id: str | None = None) -> str | None:
    """Delete a message of the branch that ends at `thread_ts`, and all that follows it on any branch.

    Without `message_id`, it is the first that the checkpoint added.
    Gives the last checkpoint of the newest branch through the message before it, if there is one.
    """
    with connections.write_transaction():
        workflow = Workflow.objects.locked(workflow.pk)
        if workflow.runs.filter(status__in=ACTIVE_STATUSES).exists():
            raise RunInProgress("The agent is still answering. Wait for it, or cancel its run.")
        deletion = BranchDeletion(Conversation(workflow), thread_ts, message_id)
        words = deletion.words  # read while the rows are still there
        plan, expected = DeletionPlan(deletion), path_hashes(deletion.conversation, deletion.kept)
        checks.check_not_remembered(deletion.conversation.reader, plan)
        status, newest_ts = workflow.status, workflow.newest_ts
        changed = plan.names | plan.undone
        _delete_runs_and_bookmarks(deletion, plan)
        _forget_title(deletion)
        _remove(deletion, plan)

        reindex(workflow)
        conversation = Conversation(workflow)
        checks.check_rest_is_whole(conversation, expected)
        checks.check_words_are_gone(Reader(workflow, None), words)
        # Not `set_status`, which would send mail about a question that was asked long ago.
        status = _status(conversation) if newest_ts in changed else status
        workflow.set_fields(status=status, updated_at=timezone.now())
        announce(workflow)
        return _end_after(conversation, deletion)


def _remove(deletion: BranchDeletion, plan: DeletionPlan) -> None:
    truncated = None if plan.keeps_earlier else TruncatedCheckpoint(deletion, plan)
    try:
        remove_rows(deletion.conversation.workflow, plan.headers, plan.writes)
    except RemovalRefused:
        raise checks.NotDeletable(
            "Another branch needs this message's checkpoints for a DeltaChannel. Delete that branch first."
        ) from None
    if truncated:
        with quota.waived():
            truncated.store()


def _delete_runs_and_bookmarks(deletion: BranchDeletion, plan: DeletionPlan) -> None:
    workflow, gone = deletion.conversation.workflow, plan.names
    for run in workflow.runs.all():
        took_part = run.start_ts in gone or run.head_ts in gone or run.head_ts in plan.undone
        if took_part or any(map(deletion.words.are_in_text, (run.graph_input, run.error, run.draft))):
            run.delete()
    for bookmark in Bookmark.objects.filter(workflow=workflow):
        if bookmark.head_ts in gone:
            bookmark.delete()


def _forget_title(deletion: BranchDeletion) -> None:
    """Rebuilding the tree makes a new one. An import's summary may quote the title, or the message."""
    workflow = deletion.conversation.workflow
    title = workflow.title if _is_made_from_what_goes(workflow.title, deletion) else None
    if title:
        workflow.set_fields(title="")
    quoted = json.dumps(repr(title[:_QUOTED_TITLE]))[1:-1] if title else None
    for upload in Upload.objects.filter(owner=workflow.owner_id):
        summary = json.dumps(upload.summary)
        if not upload.running and (deletion.words.are_in_text(summary) or (quoted and quoted in summary)):
            upload.delete()


def _is_made_from_what_goes(title: str, deletion: BranchDeletion) -> bool:
    start = title.removesuffix(" (copy)").removesuffix("…").removesuffix("...").strip()
    typed = [each.content for each in deletion.versions(deletion.deleted) if each.type == "user"]
    # A stored title may have the fences of code blocks, which a preview leaves out.
    lines = (line for text in typed for line in (preview(text, _LONGEST_TITLE), " ".join(text.split())))
    texts = (storable(line[:_LONGEST_TITLE]) for line in lines)
    return deletion.words.are_in_text(title) or any(
        text == start or (len(start) >= SHORTEST and text.startswith(start)) for text in texts
    )


def _status(conversation: Conversation) -> str:
    tip = conversation.tip()
    if tip is None:
        return Status.IDLE
    waiting = PendingStep(conversation.reader, tip.header)
    run = conversation.workflow.runs.filter(head_ts=tip.header.thread_ts).order_by("created_at").last()
    if (run and run.error) or any(each.task.error and not each.task.finished for each in waiting.tasks):
        return Status.FAILED
    return Status.INPUT_REQUIRED if tip.asking or waiting.questions or (run and run.paused) else Status.IDLE


def _end_after(conversation: Conversation, deletion: BranchDeletion) -> str | None:
    keys = {entry.node.key for entry in deletion.kept if entry.place == deletion.previous}
    previous = (entry for entry in conversation.everything() if entry.node.key in keys)
    return next(map(conversation.fork_thread_ts, previous), None)
