"""The workflow, which is one conversation or agent run with one owner, and what hangs off it here."""

import re
import secrets
import uuid
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.utils import timezone
from knox.settings import knox_settings

from threadfold.errors import NotFound
from workflows import flags, limits
from workflows.db import connections, rows
from workflows.db.erasure import erase_deleted_data

_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){4}[0-9a-f]{8}", re.IGNORECASE)


def new_thread_id() -> str:
    return str(uuid.uuid4())


def new_generation() -> int:
    return secrets.randbits(63)


class _Workflows(models.Manager["Workflow"]):
    def matching(self, text: str) -> "models.QuerySet[Workflow]":
        return self.filter(models.Q(title__icontains=text) | models.Q(thread_id__icontains=text))

    def for_thread(self, owner_id: Any, thread_id: str, **defaults: Any) -> "tuple[Workflow, bool]":
        """The owner's workflow with this `thread_id`, and whether it had to be created."""
        limits.check_thread_id(thread_id)
        with connections.write_transaction():
            return self.get_or_create(owner_id=owner_id, thread_id=thread_id, defaults=defaults)

    def existing(self, workflow_id: int, *, lock: bool = False) -> "Workflow":
        workflow = rows.first(Workflow, id=workflow_id, lock=lock)
        if workflow is None:
            raise NotFound("The workflow has been deleted.")
        return workflow

    def locked(self, workflow_id: int) -> "Workflow":
        """The current row, with every other writer of the workflow held off until the transaction ends."""
        return self.existing(workflow_id, lock=True)


class Workflow(models.Model):
    class Status(models.TextChoices):
        IDLE = "idle"
        RUNNING = "running"
        INPUT_REQUIRED = "input_required"
        FAILED = "failed"

    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="threadfold_workflows", db_index=False
    )
    thread_id = models.TextField(default=new_thread_id)
    title = models.CharField(max_length=255, blank=True)
    agent = models.CharField(max_length=255, default="chat")
    status = models.CharField(max_length=16, choices=Status, default=Status.IDLE)
    notify = models.BooleanField(
        default=False, help_text="E-mail the owner when it waits for input or fails."
    )
    external = models.BooleanField(
        null=True,
        blank=True,
        help_text="Whether its agent runs elsewhere. Unknown until it has an agent or a checkpoint.",
    )
    # Only what was posted. `workflows.search.metadata.of` adds the values from the graph's config.
    metadata = models.JSONField(default=dict, db_default={}, editable=False)
    incremental = models.BooleanField(editable=False, help_text="Whether it stores blobs.")
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    # Not indexed: every checkpoint sets it, and an index would make each of those updates cost space.
    updated_at = models.DateTimeField(default=timezone.now, editable=False)
    # An import keeps the conversation's own dates above, so `prune` counts this one as activity too.
    imported_at = models.DateTimeField(null=True, editable=False)

    # Kept by the code that writes checkpoints. They are here because it reads and locks this row anyway.
    newest_ts = models.TextField(default="", editable=False)  # of the top-level lineage
    halted_ts = models.TextField(default="", editable=False)  # the last checkpoint with an interrupt or error
    has_orphans = models.BooleanField(default=False, editable=False)  # a child once came before its parent
    message_channel = models.TextField(default="", editable=False)
    index_stale = models.BooleanField(default=False, editable=False)
    generation = models.BigIntegerField(default=new_generation, editable=False)  # changing it voids caches
    write_count = models.BigIntegerField(default=0, editable=False)
    # Whether its checkpoints and message tree are in an archive, in place of rows. See `checkpoints.packing`.
    packed = models.BooleanField(default=False, db_default=False, editable=False)

    objects = _Workflows()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "thread_id"], name="workflow_thread_id")]

    def __str__(self) -> str:
        """An id that a program made up says nothing to a person."""
        return self.title.strip() or ("Untitled" if _UUID.fullmatch(self.thread_id) else self.thread_id)

    def save(self, *args: Any, **kwargs: Any) -> None:
        if self._state.adding and self.incremental is None:
            self.incremental = flags.is_on(flags.Flag.INCREMENTAL, self.owner_id)
        super().save(*args, **kwargs)

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        with connections.write_transaction():
            # Wait for a write in progress, or its rows would be left behind.
            list(Workflow.objects.select_for_update().filter(pk=self.pk).values("pk"))
            return super().delete(*args, **kwargs)

    def reload(self, *, lock: bool = False) -> None:
        """Read the row again, with `lock` as `locked` does. `NotFound` if it is gone."""
        locking = Workflow.objects.select_for_update(no_key=True) if lock else None
        try:
            self.refresh_from_db(from_queryset=locking)
        except Workflow.DoesNotExist:
            raise NotFound("The workflow has been deleted.") from None

    def set_fields(self, **fields: Any) -> None:
        """Store just these fields, so that what another writer set meanwhile stays."""
        rows.update(Workflow, fields, id=self.pk)
        for name, value in fields.items():
            setattr(self, name, value)

    def void_caches(self) -> None:
        """Call it in any transaction that removes or replaces rows. It also repeats the reads under way."""
        self.set_fields(generation=new_generation())


@receiver(post_delete, sender=Workflow)
def _erase_from_files(**_: Any) -> None:
    erase_deleted_data()


class Share(models.Model):
    """Lets a user or a group read one workflow or, without `workflow`, all of the owner's."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="threadfold_shares")
    workflow = models.ForeignKey(Workflow, models.CASCADE, null=True, related_name="shares")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")
    group = models.ForeignKey("auth.Group", models.CASCADE, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=models.Q(user=None) ^ models.Q(group=None), name="share_with_user_or_group"
            )
        ]

    def __str__(self) -> str:
        """Who it lets read, as a sentence names them."""
        return self.user_name or f"the group {self.group_name}"

    @property
    def user_name(self) -> str | None:
        return self.user.get_username() if self.user else None

    @property
    def group_name(self) -> str | None:
        return self.group.name if self.group else None


class SearchState(models.Model):
    """How far the search index has read a workflow. Derived, like its `SearchWords`."""

    # The workflow's fields as they were then. A difference in any of them means that there is more to read.
    COPIED = ("write_count", "generation", "updated_at", "title")

    workflow = models.OneToOneField(Workflow, models.CASCADE, primary_key=True, related_name="search_state")
    write_count = models.BigIntegerField()
    generation = models.BigIntegerField()
    updated_at = models.DateTimeField()
    last_checkpoint = models.BigIntegerField()  # its row id
    title = models.TextField()
    folded_title = models.TextField(default="", db_default="")  # see `workflows.search.words.spaced`
    config = models.JSONField()  # the metadata that came from checkpoints


class SearchWords(models.Model):
    """Some of a workflow's distinct words. See `workflows.search.index`."""

    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="+")
    packed = models.TextField()


class TokenDetails(models.Model):
    """What knox does not keep about a token."""

    LONGEST_NAME = 100

    token = models.OneToOneField(
        knox_settings.TOKEN_MODEL, models.CASCADE, primary_key=True, related_name="details"
    )
    name = models.CharField(max_length=LONGEST_NAME, blank=True)
    last_used_at = models.DateTimeField(null=True)
