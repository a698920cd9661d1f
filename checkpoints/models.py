"""The stored rows. docs/format.md describes their bytes.

Everything hangs off the workflow with a plain cascade, so that deleting one is a statement for each
table. Links between rows have no constraint: the workflow's lock guards them, and `verify` checks them.
"""

from functools import cached_property
from typing import Any, NamedTuple

from django.db import models

from checkpoints.encoding import codec
from checkpoints.encoding.fields import BytewiseTextField
from checkpoints.encoding.json import plain_item
from checkpoints.errors import BrokenChain
from threadfold.values import NONE, Item, hash64
from workflows.models import Workflow

# In a header's sources, in place of a header's id.
OWN_HEADER, NO_BLOB = -1, 0
UNCHECKED_LINK: dict[str, Any] = {
    "on_delete": models.DO_NOTHING,
    "db_constraint": False,
    "db_index": False,
    "related_name": "+",
}


def lineage_of(checkpoint_ns: str) -> int:
    """A namespace can be too long for an index, so its hash stands in."""
    return hash64(checkpoint_ns.encode()) if checkpoint_ns else 0


class BlobSource(NamedTuple):
    """Where the fold of one channel starts."""

    header_id: int  # of the channel's newest blob, or `NO_BLOB` for the value `None`, which needs no blob
    weight: int  # of the blobs that the fold reads


class HeaderContents(NamedTuple):
    fields: dict[str, Item]
    metadata: dict[str, Item]
    sources: dict[str, BlobSource]  # every channel on the way here, alive or not


class CheckpointHeader(models.Model):
    """A checkpoint without its values."""

    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="headers", db_index=False)
    parent = models.ForeignKey(
        "self", null=True, **UNCHECKED_LINK
    )  # NULL with a `parent_ts`: it has not arrived
    lineage = models.BigIntegerField()
    full_size = models.BigIntegerField(help_text="Bytes of the whole state, serialised.")
    current_thread = models.IntegerField("thread group")
    has_blobs = models.BooleanField()
    has_legacy = models.BooleanField()
    thread_ts = BytewiseTextField()
    parent_ts = models.TextField(null=True)  # noqa: DJ001
    checkpoint_ns = models.TextField()
    channel_keys = models.JSONField(null=True)
    body = models.BinaryField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["workflow", "lineage", "thread_ts"], name="header_address")
        ]

    def __str__(self) -> str:
        return self.thread_ts

    @cached_property
    def contents(self) -> HeaderContents:
        fields, metadata, sources = self.decode(self.body, "its header")
        own = self.pk
        return HeaderContents(
            fields,
            metadata,
            {c: BlobSource(own if at == OWN_HEADER else at, w) for c, (at, w) in sources.items()},
        )

    def metadata_value(self, key: str) -> Any:
        return plain_item(self.contents.metadata.get(key, NONE))

    def delta_channels(self) -> list[str]:
        """The channels whose value here is in pending writes, as LangGraph's `DeltaChannel` keeps it."""
        counters = self.metadata_value("counters_since_delta_snapshot")
        if not isinstance(counters, dict):
            return []
        versions = plain_item(self.contents.fields.get("channel_versions", NONE))
        written = versions if isinstance(versions, dict) else {}
        return [
            channel for channel in counters if channel in written and channel not in (self.channel_keys or ())
        ]

    def decode(self, data: Any, what: str) -> Any:
        try:
            return codec.decode(data)
        except ValueError as error:
            raise self.broken(f"{what} is damaged ({error})") from None

    def broken(self, cause: str) -> BrokenChain:
        return BrokenChain(f"Checkpoint {self.thread_ts} cannot be read: {cause}.")


class CheckpointBlob(models.Model):
    """The compressed change of one channel at one checkpoint."""

    class Action(models.IntegerChoices):
        REPLACE = 0
        APPEND = 1
        SPLICE = 2
        MERGE = 3
        # Posted beside a compaction of the same channel: it counts for messages and the trace, not for state.
        SUPERSEDED_APPEND = 4

    workflow = models.ForeignKey(
        Workflow, models.CASCADE, related_name="blobs", db_index=False, db_constraint=False
    )
    header = models.ForeignKey(CheckpointHeader, **UNCHECKED_LINK)
    previous = models.ForeignKey(
        CheckpointHeader, null=True, **UNCHECKED_LINK
    )  # has the blob that this one changes
    action = models.SmallIntegerField(choices=Action)
    channel = models.TextField()
    data = models.BinaryField()

    class Meta:
        indexes = [models.Index(fields=["workflow", "header"], name="blob_header")]

    def __str__(self) -> str:
        return self.channel


class LegacyCheckpoint(models.Model):
    """The full state, beside its header."""

    header = models.OneToOneField(CheckpointHeader, primary_key=True, **UNCHECKED_LINK)
    workflow = models.ForeignKey(
        Workflow, models.CASCADE, related_name="legacy_checkpoints", db_constraint=False
    )
    data = models.BinaryField()


class CheckpointWrite(models.Model):
    """A pending write. It names its checkpoint by id, because it can arrive first."""

    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="writes", db_index=False)
    lineage = models.BigIntegerField()
    idx = models.IntegerField()
    thread_ts = models.BinaryField()  # see `pack_id`
    task_id = models.BinaryField()
    channel = models.TextField()
    data = models.BinaryField()  # the item, the task's path, and the triggers that follow

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["workflow", "lineage", "thread_ts", "task_id", "idx"], name="write_address"
            )
        ]
