"""The store's refusals. Both savers raise them. Imports no Django."""

from workflows.errors import Conflict, Invalid, NotFound, ThreadfoldError, TooLarge, Unavailable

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


class BrokenChain(Conflict):
    """Stored data that a read needs is missing or damaged."""

    code = "broken_chain"


class CheckpointConflict(Conflict):
    """The checkpoint's id is taken by one with other values or another parent."""

    code = "checkpoint_conflict"


class UnknownParent(Conflict):
    """Changes were sent against a parent that the store does not hold."""

    code = "unknown_parent"


class RemovalRefused(Conflict, NotImplementedError):
    """The removal would empty a `DeltaChannel`. LangGraph's own savers raise `NotImplementedError` here."""

    code = "removal_refused"


class BadToken(ThreadfoldError):
    code = "authentication_failed"
    status = 401
