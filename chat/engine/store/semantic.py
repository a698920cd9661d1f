"""Semantic search: embedding an item's texts, and comparing them with a query."""

import inspect
import json
import math
import operator
import struct
from collections.abc import Sequence
from functools import cache

import xxhash
from asgiref.sync import async_to_sync
from langgraph.store.base import Embeddings, IndexConfig, ensure_embeddings, get_text_at_path

from chat.models.store import StoreItem

_named_model = cache(ensure_embeddings)  # making a provider's client is slow, and each run has its own store


class SemanticIndex:
    def __init__(self, config: IndexConfig) -> None:
        self._embed = config["embed"]
        self._paths = config.get("fields") or ["$"]
        # Vectors that another model made cannot be compared with this one's.
        names = (getattr(self._embed, name, None) for name in ("model", "model_name", "__name__"))
        model = self._embed if isinstance(self._embed, str) else next(filter(None, names), None)
        self.digest = xxhash.xxh3_64_hexdigest(repr([model, config.get("dims"), self._paths]).encode())

    def embed_items(self, rows: Sequence[StoreItem]) -> None:
        """Set the rows' vectors, with one call of the model. The caller saves them."""
        texts = [self._texts(row) for row in rows]
        every_text = [text for each in texts for text in each]
        vectors = iter(self._model().embed_documents(every_text) if every_text else ())
        for row, own_texts in zip(rows, texts, strict=True):
            numbers = [number for _ in own_texts for number in _unit(next(vectors))]
            row.vectors, row.embedded_with = struct.pack(f"<{len(numbers)}f", *numbers), self.digest

    def embed_query(self, query: str) -> list[float]:
        return _unit(self._model().embed_query(query))

    def _texts(self, row: StoreItem) -> list[str]:
        value = json.loads(bytes(row.value))
        paths = self._paths if row.index_paths is None else row.index_paths
        return [text for path in paths for text in get_text_at_path(value, path) if text]

    def _model(self) -> Embeddings:
        if isinstance(self._embed, str):
            return _named_model(self._embed)
        if inspect.iscoroutinefunction(self._embed):
            return ensure_embeddings(async_to_sync(self._embed))
        return ensure_embeddings(self._embed)


def similarity(query: list[float], row: StoreItem) -> float | None:
    """The cosine between the query and the item's nearest text. `None` if it has no text in the index."""
    vectors = struct.iter_unpack(f"<{len(query)}f", row.vectors)
    return max((sum(map(operator.mul, query, vector)) for vector in vectors), default=None)


def _unit(vector: Sequence[float]) -> list[float]:
    length = math.hypot(*vector) or 1
    return [number / length for number in vector]
