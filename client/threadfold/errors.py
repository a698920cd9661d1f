"""Refusals. Each has the `code` and the HTTP `status` that the API answers with."""


class ThreadfoldError(Exception):
    """The base of every error that Threadfold raises on purpose."""

    code = "error"
    status = 500

    def __init__(self, detail: str, *, field: str | None = None) -> None:
        super().__init__(detail)
        self.field = field


class Invalid(ThreadfoldError, ValueError):
    code = "invalid"
    status = 400


class TooLarge(ThreadfoldError, ValueError):
    code = "too_large"
    status = 413


class NotFound(ThreadfoldError, LookupError):
    code = "not_found"
    status = 404


class Conflict(ThreadfoldError):
    code = "conflict"
    status = 409


class Unavailable(ThreadfoldError):
    """The server or its database cannot be reached. The same call is safe to repeat."""

    code = "unavailable"
    status = 503


class BrokenChain(Conflict):
    """Stored data that a read needs is missing or damaged."""

    code = "broken_chain"


class CheckpointConflict(Conflict):
    """The checkpoint's id is taken by one with other values or another parent."""

    code = "checkpoint_conflict"


class UnknownParent(Conflict):
    """Changes were sent against a parent that the store does not hold."""

    code = "unknown_parent"


class Deleted(Conflict):
    """The write continues a checkpoint that has been deleted, and would bring its contents back."""

    code = "deleted"


class RemovalRefused(Conflict, NotImplementedError):
    """The removal would empty a `DeltaChannel`. LangGraph's own savers raise `NotImplementedError` here."""

    code = "removal_refused"


class BadToken(ThreadfoldError):
    code = "authentication_failed"
    status = 401


class MissingChunks(Conflict):
    """A call named chunks that the server does not hold. `RemoteSaver` then sends it whole."""

    code = "missing_chunks"


def from_answer(code: str, detail: str, status: int) -> ThreadfoldError:
    """The error that a server answered with. A newer server may have codes that have no class here."""
    kinds = (kind for kind in globals().values() if isinstance(kind, type) and vars(kind).get("code") == code)
    error = next(kinds, ThreadfoldError)(detail)
    error.code, error.status = code, status
    return error
