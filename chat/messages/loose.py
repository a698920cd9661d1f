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
    for key in keys:
        if key in given and isinstance(given[key], str) and given[key]:
            return given[key]
    return None


def first(given: dict[str, Any], keys: tuple[str, ...]) -> Any:
    """The value under the first of `keys` that has one that is not empty."""
    for key in keys:
        if value := given.get(key):
            return value
    return None
