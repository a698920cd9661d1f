"""The stored rows. docs/format.md describes their bytes.

Everything hangs off the workflow with a plain cascade, so that deleting one is a statement for each
table. Links between rows have no constraint: the workflow's lock guards them, and `verify` checks them.
"""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeVar

from django.db import models
from django.utils.functional import cached_property

from checkpoints.encoding import codec
from checkpoints.encoding.fields import BytewiseTextField
from checkpoints.encoding.json import json_item, plain_item
from threadfold import edits
from threadfold.errors import BrokenChain
from threadfold.values import NONE, Item, hash64
from workflows.models import Workflow
from workflows.secrets import is_secret, without_secrets

# In a `BlobSource`, in place of a header's id: the header that holds it, whose id is not known until it
# is stored; and the value `None`, which needs no blob.
OWN_HEADER, NO_BLOB = -1, 0
UNCHECKED_LINK: dict[str, Any] = {
    "on_delete": models.DO_NOTHING,
    "db_constraint": False,
    "db_index": False,
    "related_name": "+",
}
_Row = TypeVar("_Row", bound=models.Model)
# LangGraph's own metadata, whose keys are the names of channels and subgraphs, such as `fetch_token`.
_KEYED_BY_GRAPH_NAMES = ("parents", "counters_since_delta_snapshot")


def lineage_of(checkpoint_ns: str) -> int:
    """A namespace can be too long for an index, so its hash stands in."""
    return hash64(checkpoint_ns.encode()) if checkpoint_ns else 0


def unreadable(thread_ts: str, cause: str) -> BrokenChain:
    return BrokenChain(f"Checkpoint {thread_ts} cannot be read: {cause}.")


def _item_without_secrets(item: Item) -> Item:
    value = plain_item(item)
    kept = without_secrets(value)
    return item if kept == value else json_item(kept)


class BlobSource(NamedTuple):
    """Where the fold of one channel starts."""

    header_id: int  # of the channel's newest blob, or `NO_BLOB` for the value `None`, which needs no blob
    weight: int  # of the blobs that the fold reads


class HeaderContents(NamedTuple):
    """A header's `body` column."""

    fields: dict[str, Item]  # LangGraph's checkpoint, without its id and values
    metadata: dict[str, Item]  # with its secrets, for the owner's saver; all else reads `header.metadata`
    sources: dict[str, BlobSource]  # every channel on the way here, alive or not

    def encoded(self) -> bytes:
        sources = {channel: tuple(source) for channel, source in self.sources.items()}
        return codec.encode([self.fields, self.metadata, sources])

    def stored_as(self, header_id: int) -> "HeaderContents":
        """With the header's id in place of `OWN_HEADER`."""
        sources = {
            channel: BlobSource(header_id if source_id == OWN_HEADER else source_id, weight)
            for channel, (source_id, weight) in self.sources.items()
        }
        return HeaderContents(self.fields, self.metadata, sources)


class UnpackingManager(models.Manager[_Row]):
    """Django derives related managers from this one, so `workflow.headers` and its like unpack first."""

    def get_queryset(self) -> models.QuerySet[_Row]:
        from checkpoints.packing.unpacking import unpack  # late, since it imports these models

        if isinstance(workflow := getattr(self, "instance", None), Workflow):
            unpack(workflow)
        return super().get_queryset()


class ReconstructionManager(UnpackingManager["CheckpointHeader"]):
    """States and changes as plain JSON. It imports the reader late, since that imports these models."""

    def state(
        self,
        workflow: Workflow,
        thread_ts: str | None = None,
        *,
        checkpoint_ns: str = "",
        channels: Collection[str] | None = None,
    ) -> dict[str, Any]:
        """The channels' values at a checkpoint, by default the lineage's newest."""
        from checkpoints.inspector import reconstruction

        return reconstruction.state(workflow, thread_ts, checkpoint_ns, channels)

    def changes(self, workflow: Workflow, head: str | None = None) -> dict[str, list[dict[str, Any]]]:
        """By channel, each `{thread_ts, step_action, value}` on the way to `head`, oldest first."""
        from checkpoints.inspector import reconstruction

        return reconstruction.changes(workflow, head)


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
    thread_given = models.BooleanField(null=True, help_text="Whether the writer named the thread group.")

    objects = ReconstructionManager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["workflow", "lineage", "thread_ts"], name="header_address")
        ]

    def __str__(self) -> str:
        return self.thread_ts

    @cached_property
    def contents(self) -> HeaderContents:
        return HeaderContents(*self.decode(self.body, "its header")).stored_as(self.pk)

    def set_contents(self, contents: HeaderContents) -> None:
        self.body, self.contents = contents.encoded(), contents.stored_as(self.pk)

    @property
    def metadata(self) -> dict[str, Item]:
        """The metadata without the secrets of its graph's config. Show, export and copy only this."""
        return {
            key: item if key in _KEYED_BY_GRAPH_NAMES else _item_without_secrets(item)
            for key, item in self.contents.metadata.items()
            if not is_secret(key)
        }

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

    def decode(self, data: Any, what: str, read: Callable[[bytes], Any] = codec.decode) -> Any:
        """Open a row that belongs to this checkpoint. If it is damaged, the error calls it `what`."""
        try:
            return read(data)
        except ValueError as error:
            raise self.broken(f"{what} is damaged ({error})") from None

    def broken(self, cause: str) -> BrokenChain:
        return unreadable(self.thread_ts, cause)


class CheckpointBlob(models.Model):
    """The compressed change of one channel at one checkpoint."""

    class Action(models.IntegerChoices):
        REPLACE = edits.WHOLE
        APPEND = edits.APPEND
        SPLICE = edits.SPLICE
        MERGE = edits.MERGE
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

    objects = UnpackingManager()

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

    objects = UnpackingManager()


class CheckpointWrite(models.Model):
    """A pending write. It names its checkpoint by id, because it can arrive first."""

    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="writes", db_index=False)
    lineage = models.BigIntegerField()
    idx = models.IntegerField()
    thread_ts = models.BinaryField()  # see `pack_id`
    task_id = models.BinaryField()
    channel = models.TextField()
    data = models.BinaryField()  # see `checkpoints.encoding.pending`

    objects = UnpackingManager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["workflow", "lineage", "thread_ts", "task_id", "idx"], name="write_address"
            )
        ]


class CheckpointChunk(models.Model):
    """A piece of the large payloads of one workflow's blobs and pending writes, or a group of pieces."""

    workflow = models.ForeignKey(
        Workflow, models.CASCADE, related_name="chunks", db_index=False, db_constraint=False
    )
    number = models.IntegerField()
    digest = models.BinaryField()
    data = models.BinaryField()
    pk = models.CompositePrimaryKey("workflow", "number")

    objects = UnpackingManager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["digest", "workflow"], name="chunk_digest")]


class ArchivePart(models.Model):
    """Rows of a packed workflow, compressed together. The other columns spare a query from opening it."""

    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="archive_parts", db_index=False)
    row_bytes = models.BigIntegerField(help_text="Bytes of data that the rows took in their tables.")
    full_size = models.BigIntegerField(help_text="Bytes of the whole states, serialised.")
    highest_id = models.BigIntegerField(help_text="The highest row id of any table.")
    number = models.IntegerField()
    checkpoints = models.IntegerField()
    branches = models.IntegerField(db_default=0)  # of the message tree
    oldest_ts = BytewiseTextField(null=True)  # NULL if this part holds no header
    newest_ts = BytewiseTextField(null=True)
    data = models.BinaryField()  # see `checkpoints.packing.archive`
    pk = models.CompositePrimaryKey("workflow", "number")


class Deletion(models.Model):
    """The checkpoints that were lately deleted from one thread. See `checkpoints.store.deletions`."""

    thread = models.BigIntegerField(primary_key=True)  # a hash of the owner and the `thread_id`
    hashes = models.BinaryField()  # eight bytes for each checkpoint
    deleted_at = models.DateTimeField(db_index=True)
