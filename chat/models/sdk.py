"""What LangGraph's API needs beside workflows and runs: assistants, end users and stored events."""

import uuid

from django.conf import settings
from django.db import models
from django.utils import timezone

from workflows.models import Workflow


class Assistant(models.Model):
    """A graph with saved settings. Each graph also has a default assistant, which is not stored."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False)
    assistant_id = models.UUIDField(default=uuid.uuid4)
    graph_id = models.TextField()
    name = models.TextField(default="Untitled")
    description = models.TextField(blank=True)
    config = models.JSONField(default=dict)
    context = models.JSONField(default=dict)
    metadata = models.JSONField(default=dict)
    version = models.IntegerField(default=1)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "assistant_id"], name="assistant_id")]

    @staticmethod
    def default_id(graph_id: str) -> uuid.UUID:
        """The id that LangGraph's own server gives to the graph's default assistant."""
        return uuid.uuid5(uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8"), graph_id)


class EndUser(models.Model):
    """Ties an identity from the project's `auth` to the account that owns its threads and its store."""

    LONGEST_IDENTITY = 500

    account = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="threadfold_end_user"
    )
    identity = models.CharField(max_length=LONGEST_IDENTITY, unique=True)


class EventBatch(models.Model):
    """Some of a run's events, kept for a short time. See `chat.engine.events`."""

    run = models.ForeignKey("chat.Run", models.CASCADE, related_name="event_batches")
    attempt = models.IntegerField()
    data = models.BinaryField()  # the next part of one zstandard stream, which spans the attempt's batches
    created_at = models.DateTimeField(default=timezone.now)


class TemporaryThread(models.Model):
    """Marks the workflow of a run that was started without a thread. It is deleted after that run."""

    workflow = models.OneToOneField(Workflow, models.CASCADE, primary_key=True, related_name="temporary")
