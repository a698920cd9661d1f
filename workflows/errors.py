"""The refusals that any app raises. Imports no Django."""

from threadfold.errors import BadToken, Conflict, Invalid, NotFound, ThreadfoldError, TooLarge, Unavailable

__all__ = ["BadToken", "Conflict", "Invalid", "NotFound", "ThreadfoldError", "TooLarge", "Unavailable"]
