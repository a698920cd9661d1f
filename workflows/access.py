"""The one policy: who may read a workflow, and who may change it.

Its owner may do both. Those it is shared with may read all of it, and the group `END_USER_READERS` may read
those of end users. To anyone else it does not exist.
"""

from typing import Any

from django.db.models import Exists, Q, QuerySet

from threadfold.errors import NotFound, ThreadfoldError
from workflows import logs, users
from workflows.conf import options
from workflows.db import statements
from workflows.models import Share, Workflow

# Every request under a workflow runs it, and the ORM would cost several times what the query does.
_WORKFLOW = f"SELECT {statements.columns(Workflow, 'w')} FROM workflows_workflow w WHERE w.id = %s"


class ReadOnly(ThreadfoldError):
    status = 403
    code = "read_only"


def owned_by(user_id: Any) -> QuerySet[Workflow]:
    return Workflow.objects.filter(owner=user_id)


def shares_for(user_id: Any) -> QuerySet[Share]:
    """The shares that let the user read, by name or through a group."""
    reader = users.active().filter(pk=user_id)
    shares = Share.objects.filter(user__in=reader)
    if users.has_field("groups"):
        shares |= Share.objects.filter(group__in=reader.values("groups"))
    return shares.exclude(owner=user_id)


def shared_with(user_id: Any) -> QuerySet[Workflow]:
    """Other people's workflows that the user may read."""
    shares = shares_for(user_id)
    one_by_one = Q(pk__in=shares.filter(workflow__isnull=False).values("workflow"))
    all_of_an_owner = Q(owner__in=shares.filter(workflow=None).values("owner"))
    shared = one_by_one | all_of_an_owner
    if options.END_USER_READERS:
        shared |= Q(Exists(_as_reader_of_end_users(user_id)), owner__in=users.end_users())
    return Workflow.objects.filter(shared).exclude(owner=user_id)


def has_shares(user_id: Any) -> bool:
    """Whether anyone lets the user read, even if they have no workflow yet."""
    reads_end_users = bool(options.END_USER_READERS) and _as_reader_of_end_users(user_id).exists()
    return reads_end_users or shares_for(user_id).exists()


def _as_reader_of_end_users(user_id: Any) -> QuerySet[Any]:
    return users.active().filter(pk=user_id, groups__name=options.END_USER_READERS)


def readable_by(user_id: Any) -> QuerySet[Workflow]:
    return owned_by(user_id) | shared_with(user_id)


def can_read(user_id: Any, workflow_id: int) -> bool:
    """One query. Whatever stays open, such as a stream of events, asks again while it does."""
    return readable_by(user_id).filter(pk=workflow_id).exists()


def can_change(user_id: Any, workflow: Workflow) -> bool:
    return bool(workflow.owner_id == user_id)


def to_read(user_id: Any, workflow_id: int) -> Workflow:
    """The workflow, or `NotFound` if the user may not read it."""
    rows = statements.named(_WORKFLOW, [workflow_id]) if 0 < workflow_id < 2**63 else []
    workflow = statements.instance(Workflow, rows[0]) if rows else None
    if workflow is None or not (can_change(user_id, workflow) or can_read(user_id, workflow_id)):
        raise NotFound("No such workflow.")
    logs.note_workflow(workflow.pk)
    return workflow


def to_change(user_id: Any, workflow_id: int) -> Workflow:
    """As `to_read`, and `ReadOnly` if the user may only read it."""
    workflow = to_read(user_id, workflow_id)
    if not can_change(user_id, workflow):
        raise ReadOnly("This conversation is shared with you to read. Only its owner can change it.")
    return workflow
