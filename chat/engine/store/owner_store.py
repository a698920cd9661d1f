"""LangGraph's `BaseStore` on a Django model, so that backups, the quota and deleting a user cover it."""

import asyncio
import heapq
import json
import math
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, takewhile
from typing import Any

from asgiref.sync import sync_to_async
from django.db.models import QuerySet
from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)
from pydantic_core import PydanticSerializationError, to_json

from chat.engine.store.matching import compile_filter, namespace_matches
from chat.engine.store.semantic import SemanticIndex, similarity
from chat.models.store import StoreItem
from checkpoints.store import quota
from threadfold.errors import Invalid, TooLarge
from workflows import limits
from workflows.conf import options
from workflows.db.batches import batches
from workflows.db.connections import is_postgres, with_db_connection, write_transaction
from workflows.db.erasure import erase_deleted_data

_LONGEST_NAME = 2000  # bytes of namespace and key together; PostgreSQL cannot index much more
_ROWS_AT_ONCE = 100
_fetch = with_db_connection(lambda rows: list(rows.all()))


class OwnerStore(BaseStore):
    """One owner's items. It holds no database connection while it waits for an embedding model."""

    def __init__(self, owner_id: Any, index: IndexConfig | None = None) -> None:
        self.owner_id = owner_id
        self.index_config = index
        self._index = SemanticIndex(index) if index else None

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:  # an async node called a sync method, and Django allows no query on an event loop's thread
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(self.batch, ops).result()
        return [self._apply(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await sync_to_async(self.batch, thread_sensitive=False)(ops)

    def _apply(self, op: Op) -> Result:
        match op:
            case GetOp():
                return next((Item(**_item_fields(row)) for row in _fetch(self._row(op))), None)
            case PutOp(value=None):
                self._delete(op)
            case PutOp():
                row = new_row(self.owner_id, op)
                if self._index:
                    self._index.embed_items([row])
                save_row(row)
            case _ if op.limit < 0 or op.offset < 0:
                raise Invalid("limit and offset cannot be negative.")
            case SearchOp():
                return self._search(op)
            case ListNamespacesOp():
                return self._list_namespaces(op)
        return None

    def _row(self, op: GetOp | PutOp) -> QuerySet[StoreItem]:
        limits.check_name("key", op.key, None)
        return StoreItem.objects.filter(owner=self.owner_id, namespace=_joined(op.namespace), key=op.key)

    def _rows_under(self, labels: Iterable[str]) -> QuerySet[StoreItem]:
        rows = StoreItem.objects.filter(owner=self.owner_id)
        if not (prefix := _joined(labels)):
            return rows
        if is_postgres():
            return rows.filter(namespace__startswith=prefix)
        # SQLite's LIKE ignores case. A slash is the character after the full stop that ends the prefix.
        return rows.filter(namespace__gte=prefix, namespace__lt=prefix[:-1] + "/")

    @with_db_connection
    def _delete(self, op: PutOp) -> None:
        with write_transaction():
            self._row(op).delete()
            erase_deleted_data()
        quota.forget(self.owner_id)

    def _list_namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        conditions = op.match_conditions or ()
        prefix = next((each.path for each in conditions if each.match_type == "prefix"), ())
        rows = self._rows_under(takewhile(lambda label: label != "*", prefix))
        namespaces = map(labels_of, _fetch(rows.values_list("namespace", flat=True).distinct()))
        found = {
            namespace[: op.max_depth]
            for namespace in namespaces
            if all(namespace_matches(namespace, each) for each in conditions)
        }
        return sorted(found)[op.offset : op.offset + op.limit]

    def _search(self, op: SearchOp) -> list[SearchItem]:
        """The nearest to the query first if there is an index, and otherwise the last written first."""
        rows = self._rows_under(op.namespace_prefix).order_by("-updated_at", "-pk")
        end = op.offset + op.limit
        if op.query and self._index:
            scored = self._scored(self._index, op.query, _filtered(rows, op.filter))
            best = heapq.nlargest(
                end, scored, key=lambda item: -math.inf if item.score is None else item.score
            )
            return best[op.offset :]
        rows = rows.defer("vectors")
        page = (
            islice(_filtered(rows, op.filter), op.offset, end) if op.filter else _fetch(rows[op.offset : end])
        )
        return [SearchItem(**_item_fields(row)) for row in page]

    def _scored(self, index: SemanticIndex, query: str, rows: Iterator[StoreItem]) -> Iterator[SearchItem]:
        vector = index.embed_query(query)
        for batch in batches(rows, _ROWS_AT_ONCE):
            # These were imported, or stored before the index got its present settings.
            if stale := [row for row in batch if row.embedded_with != index.digest]:
                index.embed_items(stale)
                _save_vectors(stale)
            yield from (SearchItem(**_item_fields(row), score=similarity(vector, row)) for row in batch)


def new_row(owner_id: Any, op: PutOp) -> StoreItem:
    """An unsaved item, checked against the limits."""
    namespace = _joined(op.namespace)
    limits.check_name("key", op.key, None)
    if len((namespace + op.key).encode()) > _LONGEST_NAME:
        raise Invalid(f"The namespace and key are over the limit of {_LONGEST_NAME:,} bytes.", field="key")
    value = _as_json("value", op.value)
    if not value.startswith(b"{"):
        raise Invalid("An item's value must be a JSON object.", field="value")
    if len(value) > options.MAX_BODY_BYTES:
        raise TooLarge(f"The item is larger than the limit of {options.MAX_BODY_BYTES:,} bytes.")
    paths = [] if op.index is False else op.index
    return StoreItem(owner_id=owner_id, namespace=namespace, key=op.key, value=value, index_paths=paths)


@with_db_connection
def save_row(row: StoreItem) -> None:
    """Add the item, or replace the one with its key, which keeps its `created_at`."""
    quota.admit(row.owner_id, len(row.namespace) + len(row.key) + len(row.value) + len(row.vectors))
    with write_transaction():
        StoreItem.objects.bulk_create(
            [row],
            update_conflicts=True,
            unique_fields=["owner", "namespace", "key"],
            update_fields=["value", "index_paths", "vectors", "embedded_with", "updated_at"],
        )


def labels_of(namespace: str) -> tuple[str, ...]:
    return tuple(namespace.split(".")[:-1])


def _joined(labels: Iterable[str]) -> str:
    namespace = ""
    for label in labels:
        if not isinstance(label, str) or not label or "." in label:
            raise Invalid(
                f"A namespace's label must be text without a full stop: {label!r}", field="namespace"
            )
        namespace += f"{label}."
    limits.check_name("namespace", namespace, _LONGEST_NAME)
    return namespace


def _as_json(field: str, value: Any) -> bytes:
    limits.check_nesting(field, value)
    try:
        return to_json(value, inf_nan_mode="null")
    except PydanticSerializationError as error:
        raise Invalid(f"The {field} cannot be stored as JSON: {error}", field=field) from None


def _filtered(rows: QuerySet[StoreItem], wanted: dict[str, Any] | None) -> Iterator[StoreItem]:
    matches = compile_filter(json.loads(_as_json("filter", wanted or {})))
    for ids in batches(_fetch(rows.values_list("pk", flat=True)), _ROWS_AT_ONCE):
        yield from (row for row in _fetch(rows.filter(pk__in=ids)) if matches(json.loads(bytes(row.value))))


@with_db_connection
def _save_vectors(rows: list[StoreItem]) -> None:
    with write_transaction():
        for row in sorted(rows, key=lambda row: row.pk):  # one order of locks for every search
            unchanged = StoreItem.objects.filter(pk=row.pk, updated_at=row.updated_at)
            unchanged.update(vectors=row.vectors, embedded_with=row.embedded_with)


def _item_fields(row: StoreItem) -> dict[str, Any]:
    return {
        "namespace": labels_of(row.namespace),
        "key": row.key,
        "value": json.loads(bytes(row.value)),
        "created_at": row.created_at,
        "updated_at": row.updated_at,
    }
