"""Long-term memory: what hosted graphs keep across threads, in LangGraph's `BaseStore`."""

from typing import Any

from django.conf import settings
from django.db import models
from django.db.models.functions import Length
from django.utils import timezone

from checkpoints.store import quota


class StoreItem(models.Model):
    """One item of an owner's store. Read and write it through `chat.engine.store.OwnerStore`."""

    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="threadfold_store_items", db_index=False
    )
    namespace = models.TextField()  # each label followed by a full stop, which a label cannot contain
    key = models.TextField()
    value = models.BinaryField()  # JSON; PostgreSQL's own type would reorder its keys and refuse a NUL
    # The paths to embed for semantic search. NULL means those that the store's index names.
    index_paths = models.JSONField(null=True)
    # Derived: a vector for each text at those paths, and a digest of the index settings that gave them.
    vectors = models.BinaryField(default=b"")
    embedded_with = models.TextField(default="")
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "namespace", "key"],
                opclasses=["", "text_pattern_ops", ""],  # so that PostgreSQL can look a prefix up
                name="store_item_key",
            )
        ]


def bytes_in_store(owner_id: Any) -> int:
    size = Length("namespace") + Length("key") + Length("value") + Length("vectors")
    return StoreItem.objects.filter(owner=owner_id).aggregate(size=models.Sum(size, default=0))["size"]


quota.other_usage.append(bytes_in_store)
