"""Taking values out of JSON that anyone may have written: what has the wrong type counts as absent."""

from typing import Any


def text_of(value: Any, empty: str | None = None) -> str | None:
    return (str(value) or empty) if isinstance(value, (str, int)) else None


def object_of(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def first_text(given: dict[str, Any], *keys: str) -> str | None:
    """The text under the first of `keys` that has any."""
    return next((value for key in keys if isinstance(value := given.get(key), str) and value), None)
