"""Refusals. Each has the `code` and the HTTP `status` that the API answers with. Imports no Django."""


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
