"""The store's refusals, which both savers raise. Imports no Django."""

from threadfold.errors import (
    BadToken,
    BrokenChain,
    CheckpointConflict,
    Conflict,
    Invalid,
    NotFound,
    RemovalRefused,
    ThreadfoldError,
    TooLarge,
    Unavailable,
    UnknownParent,
)

__all__ = [
    "BadToken",
    "BrokenChain",
    "CheckpointConflict",
    "Conflict",
    "Invalid",
    "NotFound",
    "RemovalRefused",
    "ThreadfoldError",
    "TooLarge",
    "Unavailable",
    "UnknownParent",
]
