"""The runs of hosted graphs."""

import uuid

from django.db import models
from django.utils import timezone

from checkpoints.execution.status import RunOutcome
from checkpoints.execution.step import PendingStep
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from workflows.models import Workflow


class Run(models.Model):
    """One run of a hosted graph, such as an agent's turn in a chat."""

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
    error_type = models.TextField(blank=True, default="", db_default="")  # the name of the exception's class
    spec = models.TextField()  # JSON; see `chat.engine.spec`
    # It waits behind another run, and has no checkpoint to start from yet.
    enqueued = models.BooleanField(default=False, db_default=False)
    start_ts = models.TextField()
    head_ts = models.TextField()  # the last top-level checkpoint that it wrote
    paused = models.BooleanField(default=False)  # it ended at an interrupt or a breakpoint
    # In a subgraph, it is named with the nodes around it.
    failed_node = models.TextField(blank=True, default="", db_default="")
    # The reply that it is writing, or was writing when it ended, which no checkpoint holds yet.
    draft = models.TextField(blank=True, default="", db_default="")
    draft_id = models.TextField(blank=True, default="", db_default="")  # that message's id
    restarts = models.IntegerField(default=0, db_default=0)  # how often it went on after its process died
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    heartbeat_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["workflow", "created_at"], name="run_workflow")]
        constraints = [
            models.UniqueConstraint(
                fields=["workflow"],
                condition=models.Q(status__in=["queued", "running"], enqueued=False),
                name="one_active_run",
            )
        ]

    def __str__(self) -> str:
        return str(self.pk)

    @property
    def active(self) -> bool:
        return self.status in ACTIVE_STATUSES

    @property
    def outcome(self) -> RunOutcome:
        if self.active:
            return RunOutcome.ACTIVE
        if self.status == Run.Status.SUCCEEDED:
            return RunOutcome.PAUSED if self.paused else RunOutcome.FINISHED
        return RunOutcome.FAILED if self.status == Run.Status.FAILED else RunOutcome.STOPPED


ACTIVE_STATUSES = (Run.Status.QUEUED, Run.Status.RUNNING)


def pending_step(reader: Reader, header: CheckpointHeader) -> PendingStep:
    """The step that starts from a top-level checkpoint, with the hosted runs that stopped there."""
    runs = Run.objects.filter(workflow=reader.workflow, head_ts=header.thread_ts).order_by("created_at")
    return PendingStep(reader, header, runs)
