"""The turns of agents."""

import uuid

from django.db import models
from django.utils import timezone

from workflows.models import Workflow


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
    graph_input = models.TextField()  # JSON; see `chat.engine.inputs`
    start_ts = models.TextField()
    head_ts = models.TextField()  # the last top-level checkpoint that it wrote
    paused = models.BooleanField(default=False)  # it ended at an interrupt or a breakpoint
    # In a subgraph, it is named with the nodes around it.
    failed_node = models.TextField(blank=True, default="", db_default="")
    # The reply that it is writing, or was writing when it ended, which no checkpoint holds yet.
    draft = models.TextField(blank=True, default="", db_default="")
    draft_id = models.TextField(blank=True, default="", db_default="")  # that message's id
    # For going on after its process has died; see `chat.engine.restart` and `chat.engine.progress`.
    restarts = models.IntegerField(default=0, db_default=0)
    tools_in_flight = models.JSONField(default=dict, db_default={})
    answers_used = models.IntegerField(default=0, db_default=0)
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
