"""Copying a store's items from and to LangGraph's own stores. Of two with one key, the later stays."""

import json
from collections.abc import Iterator
from typing import Any, Literal

from django.utils import timezone
from langgraph.store.base import PutOp

from chat.engine.store.owner_store import OwnerStore, labels_of, new_row, save_row
from chat.models import StoreItem
from checkpoints.transfer.sources import StoredItem
from checkpoints.transfer.targets import Target
from workflows.db.batches import batches

Outcome = Literal[
    "copied",
    "copied, and will no longer expire",
    "already there",
    "left out, as the copy has a later value",
    "left out, as they have expired",
]


def import_item(item: StoredItem, owner_id: Any) -> Outcome:
    if item.expires_at and item.expires_at < timezone.now():
        return "left out, as they have expired"
    if outcome := _needless(item, OwnerStore(owner_id).get(item.namespace, item.key)):
        return outcome
    row = new_row(owner_id, PutOp(item.namespace, item.key, item.value))
    row.created_at, row.updated_at = item.created_at, item.updated_at
    save_row(row)
    return "copied, and will no longer expire" if item.expires_at else "copied"


def export_item(item: StoredItem, target: Target) -> Outcome:
    if outcome := _needless(item, target.item(item.namespace, item.key)):
        return outcome
    target.put_item(item)
    return "copied"


def items_of(owner_id: Any) -> Iterator[StoredItem]:
    rows = StoreItem.objects.filter(owner=owner_id).defer("vectors").order_by("pk")
    for ids in batches(rows.values_list("pk", flat=True), 100):
        for row in rows.filter(pk__in=ids):
            value = json.loads(bytes(row.value))
            yield StoredItem(labels_of(row.namespace), row.key, value, row.created_at, row.updated_at)


def _needless(item: StoredItem, present: Any) -> Outcome | None:
    if present is None:
        return None
    if present.value == item.value:
        return "already there"
    is_later = (
        present.updated_at.replace(microsecond=0) > item.updated_at
    )  # `SqliteStore` keeps whole seconds
    return "left out, as the copy has a later value" if is_later else None
