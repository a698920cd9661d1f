"""The message tree, which is derived from checkpoints and holds no text, and the runs of agents."""

import uuid

from django.db import models
from django.utils import timezone

from checkpoints.models import UNCHECKED_LINK, CheckpointHeader, CheckpointWrite
from workflows.models import Workflow


class Strand(models.Model):
    """An unbroken run of messages. A message's first child extends its strand; each later child starts one.

    A branch is then a few ranges of depths, and reading a page of it needs no walk.
    """

    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="strands")
    parent = models.ForeignKey("self", null=True, **UNCHECKED_LINK)  # NULL for the workflow's first strand
    fork_depth = models.IntegerField()  # of the parent's message that this strand follows


class _Pointer(models.Model):
    """Where a message is stored: a position in a checkpoint's channel, or in a pending write."""

    header = models.ForeignKey(CheckpointHeader, **UNCHECKED_LINK)
    write = models.ForeignKey(CheckpointWrite, null=True, **UNCHECKED_LINK)
    digest = models.BigIntegerField()  # of what the message says
    position = models.IntegerField()
    depth = models.IntegerField()  # the first message has depth 1

    class Meta:
        abstract = True


class MessageNode(_Pointer):
    """A message's place in the tree, fixed when it is first seen."""

    class Role(models.IntegerChoices):
        OTHER = 0
        USER = 1
        AGENT = 2

    strand = models.ForeignKey(
        Strand, models.CASCADE, related_name="nodes", db_index=False, db_constraint=False
    )
    resume = models.ForeignKey(
        CheckpointHeader, null=True, **UNCHECKED_LINK
    )  # the checkpoint named by `parent_ts`
    key = models.BigIntegerField()  # a hash of this message and all before it
    ident = models.BigIntegerField()  # a hash of its id
    role = models.SmallIntegerField(choices=Role)
    pk = models.CompositePrimaryKey("strand", "depth")


class MessageRevision(_Pointer):
    """On one branch: a message's new text, or the tool result that makes it a question."""

    strand = models.ForeignKey(Strand, models.CASCADE, related_name="revisions", db_constraint=False)
    previous = models.ForeignKey("self", null=True, **UNCHECKED_LINK)  # the branch's revision before this one
    branch_depth = models.IntegerField()  # how long the branch was, which bounds a search
    asks = models.BooleanField()


class Tip(models.Model):
    """The branch that ends at a top-level checkpoint."""

    header = models.OneToOneField(CheckpointHeader, primary_key=True, **UNCHECKED_LINK)
    strand = models.ForeignKey(
        Strand, models.CASCADE, related_name="tips", db_index=False, db_constraint=False
    )
    revision = models.ForeignKey(MessageRevision, null=True, **UNCHECKED_LINK)
    resume = models.ForeignKey(CheckpointHeader, **UNCHECKED_LINK)  # the `parent_ts` of what its children add
    depth = models.IntegerField()
    added = models.IntegerField()  # how many of the last messages this checkpoint added
    asking = models.BooleanField()  # a question is open

    class Meta:
        indexes = [models.Index(fields=["strand", "depth"], name="tip_address")]


class Bookmark(models.Model):
    """The branch last chosen on the page. It holds until the workflow gets a newer checkpoint."""

    workflow = models.OneToOneField(Workflow, models.CASCADE, primary_key=True)
    head_ts = models.TextField()
    newest_ts = models.TextField()


class Run(models.Model):
    """One turn of an agent."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="runs", db_index=False)
    status = models.CharField(max_length=16, choices=Status, default=Status.QUEUED)
    error = models.TextField(blank=True)
    graph_input = models.TextField()  # JSON; see `chat.runs.executor.graph_input`
    start_ts = models.TextField()
    head_ts = models.TextField()  # the last top-level checkpoint that it wrote
    paused = models.BooleanField(default=False)  # it ended at an interrupt or a breakpoint
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    heartbeat_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["workflow", "created_at"], name="run_workflow")]
        constraints = [
            models.UniqueConstraint(
                fields=["workflow"],
                condition=models.Q(status__in=["queued", "running"]),
                name="one_active_run",
            )
        ]

    def __str__(self) -> str:
        return str(self.pk)

    @property
    def active(self) -> bool:
        return self.status in ACTIVE_STATUSES


ACTIVE_STATUSES = (Run.Status.QUEUED, Run.Status.RUNNING)
