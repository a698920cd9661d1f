"""The files that people have sent to the Import page."""

from datetime import timedelta

from django.conf import settings
from django.db import models
from django.utils import timezone

from workflows.models import Workflow

# An import reports after each conversation, and a very long one can take minutes.
_SILENCE = timedelta(minutes=5)


class Upload(models.Model):
    """The progress and summary of one import. The file itself is not kept."""

    class Status(models.TextChoices):
        RUNNING = "running"
        FINISHED = "finished"
        STOPPED = "stopped"

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="threadfold_uploads")
    name = models.CharField(max_length=255)
    status = models.CharField(max_length=16, choices=Status, default=Status.RUNNING)
    progress = models.FloatField(default=0)  # from 0 to 1
    summary = models.JSONField(default=dict)  # the fields of `chat.transcripts.summary.Summary`
    conversations = models.ManyToManyField(Workflow, related_name="+")  # all that the file held
    added = models.ManyToManyField(Workflow, related_name="+")  # those that were not here before
    created_at = models.DateTimeField(default=timezone.now)
    reported_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name

    @property
    def running(self) -> bool:
        """False too once its process has been silent for so long that it must have ended."""
        return self.status == self.Status.RUNNING and timezone.now() - self.reported_at < _SILENCE
