"""The message tree, which is derived from checkpoints and holds no text."""

from django.db import models

from checkpoints.models import UNCHECKED_LINK, CheckpointHeader, CheckpointWrite, UnpackingManager
from workflows.models import Workflow


class Strand(models.Model):
    """A sequence of messages. A message's first child extends its strand, and each later child starts one.

    A branch is then a few ranges of depths, and reading a page of it needs no walk.
    """

    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="strands")
    parent = models.ForeignKey("self", null=True, **UNCHECKED_LINK)  # NULL for the workflow's first strand
    fork_depth = models.IntegerField()  # of the parent's message that this strand follows

    objects = UnpackingManager()


class _Pointer(models.Model):
    """Where a message is stored: a position in a checkpoint's channel, or in a pending write."""

    header = models.ForeignKey(CheckpointHeader, **UNCHECKED_LINK)
    write = models.ForeignKey(CheckpointWrite, null=True, **UNCHECKED_LINK)
    digest = models.BigIntegerField()  # of what the message says
    position = models.IntegerField()  # `~n` is item `n` of an append that was posted beside a compaction
    depth = models.IntegerField()  # the first message has depth 1
    tokens = models.IntegerField(db_default=0)  # so that a branch's total needs no message's text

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
    resume = models.ForeignKey(CheckpointHeader, null=True, **UNCHECKED_LINK)  # named by its `parent_ts`
    key = models.BigIntegerField()  # a hash of this message and all before it
    ident = models.BigIntegerField()  # a hash of its id
    role = models.SmallIntegerField(choices=Role)
    pk = models.CompositePrimaryKey("strand", "depth")


class MessageRevision(_Pointer):
    """On one branch: a message's new text, or the tool result that makes it a question."""

    strand = models.ForeignKey(Strand, models.CASCADE, related_name="revisions", db_constraint=False)
    previous = models.ForeignKey("self", null=True, **UNCHECKED_LINK)  # the branch's revision before this one
    branch_depth = models.IntegerField()  # the branch's length then, which bounds a search of the chain
    asks = models.BooleanField()  # it points to that tool result, and not to a new text


class Tip(models.Model):
    """The branch that ends at a top-level checkpoint."""

    header = models.OneToOneField(CheckpointHeader, primary_key=True, **UNCHECKED_LINK)
    strand = models.ForeignKey(
        Strand, models.CASCADE, related_name="tips", db_index=False, db_constraint=False
    )
    revision = models.ForeignKey(MessageRevision, null=True, **UNCHECKED_LINK)  # the branch's newest
    resume = models.ForeignKey(CheckpointHeader, **UNCHECKED_LINK)  # the `parent_ts` of what its children add
    depth = models.IntegerField()
    added = models.IntegerField()  # how many of the last messages this checkpoint added
    asking = models.BooleanField()  # a question is open

    class Meta:
        indexes = [models.Index(fields=["strand", "depth"], name="tip_address")]
