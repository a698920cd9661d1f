"""The one cache of a process. It only spares work: the database says whether an entry is still current."""

import os
import threading
from collections.abc import Hashable
from typing import Any

from cachetools import LRUCache

# From the environment, since a process with only `RemoteSaver` has no Django settings.
CACHE_BYTES = int(os.environ.get("THREADFOLD_CACHE_BYTES", 128 * 2**20))
_ENTRY_OVERHEAD = 1024


class Cache:
    def __init__(self, bound: int) -> None:
        self._entries: LRUCache[Hashable, tuple[Any, int]] = LRUCache(bound, getsizeof=lambda entry: entry[1])
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            return self._entries.get(key, (None, 0))[0]

    def take(self, key: Hashable) -> Any:
        """Remove and return an entry, or `None`. The taker may change it."""
        with self._lock:
            return self._entries.pop(key, (None, 0))[0]

    def keep(self, key: Hashable, value: Any, size: int) -> None:
        size += _ENTRY_OVERHEAD
        with self._lock:
            if size <= self._entries.maxsize:
                self._entries[key] = (value, size)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()


cache = Cache(CACHE_BYTES)
