"""The refusals that any app raises. Imports no Django."""

from threadfold.errors import Conflict, Invalid, NotFound, ThreadfoldError, TooLarge, Unavailable

__all__ = ["Conflict", "Invalid", "NotFound", "ThreadfoldError", "TooLarge", "Unavailable"]
