"""The long-term store that hosted graphs get as `runtime.store`."""

from chat.engine.store.owner_store import OwnerStore

__all__ = ["OwnerStore"]
