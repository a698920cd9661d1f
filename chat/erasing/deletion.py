"""Deleting a branch, in one transaction."""

from django.utils import timezone

from chat.engine.errors import RunInProgress
from chat.erasing import checks
from chat.erasing.messages import BranchDeletion, path_hashes
from chat.erasing.plan import DeletionPlan
from chat.erasing.truncation import TruncatedCheckpoint
from chat.live.status import announce, current_status
from chat.models import ACTIVE_STATUSES, Bookmark
from chat.models.imports import DeletedMessages
from chat.tree.conversation import Conversation
from chat.tree.indexer import reindex
from checkpoints.store import quota
from checkpoints.store.reader import Reader
from checkpoints.store.removal import remove_rows
from threadfold.errors import RemovalRefused
from workflows.db import connections
from workflows.models import Workflow


def delete_branch(
    workflow: Workflow, thread_ts: str, message_id: str | None = None, *, title: str | None = None
) -> str | None:
    """Delete a message of the branch that ends at `thread_ts`, and all that follows it on any branch.

    Without `message_id`, it is the first that the checkpoint added. `title` renames the workflow.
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
        _remember_for_imports(deletion)
        if title is not None or deletion.takes_title:
            workflow.set_fields(title=title or "")  # rebuilding the tree replaces an empty title
        _remove(deletion, plan)

        reindex(workflow)
        conversation = Conversation(workflow)
        checks.check_rest_is_whole(conversation, expected)
        checks.check_words_are_gone(Reader(workflow, None), words)
        # Not `set_status`, which would send mail about a question that was asked long ago.
        status = current_status(workflow) if newest_ts in changed else status
        workflow.set_fields(status=status, updated_at=timezone.now())
        announce(workflow)
        return _end_after(conversation, deletion)


def _remove(deletion: BranchDeletion, plan: DeletionPlan) -> None:
    truncated = None if plan.keeps_earlier else TruncatedCheckpoint(deletion, plan)
    try:
        remove_rows(deletion.conversation.workflow, plan.headers, plan.writes)
    except RemovalRefused:
        raise checks.NotDeletable(
            "Another branch needs this message's checkpoints for a DeltaChannel.", checks.DELETE_OTHER_BRANCH
        ) from None
    if truncated:
        with quota.waived():
            truncated.store()


def _delete_runs_and_bookmarks(deletion: BranchDeletion, plan: DeletionPlan) -> None:
    workflow, gone = deletion.conversation.workflow, plan.names
    for run in workflow.runs.all():
        took_part = run.start_ts in gone or run.head_ts in gone or run.head_ts in plan.undone
        if took_part or any(map(deletion.words.are_in_text, (run.spec, run.error, run.draft))):
            run.delete()
    for bookmark in Bookmark.objects.filter(workflow=workflow):
        if bookmark.head_ts in gone:
            bookmark.delete()


def _remember_for_imports(deletion: BranchDeletion) -> None:
    previous_id = next((each.id for each in deletion.kept if each.place == deletion.previous), None)
    deleted_ids = [each.id for each in deletion.deleted]
    DeletedMessages.remember(deletion.conversation.workflow, deleted_ids, previous_id)


def _end_after(conversation: Conversation, deletion: BranchDeletion) -> str | None:
    keys = {entry.node.key for entry in deletion.kept if entry.place == deletion.previous}
    previous = (entry for entry in conversation.everything() if entry.node.key in keys)
    return next(map(conversation.fork_thread_ts, previous), None)
