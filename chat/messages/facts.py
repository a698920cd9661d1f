"""What a message says about its own making: the model, the tokens and the time."""

import re
from datetime import UTC, datetime
from typing import Any

from chat.messages.loose import first, first_text, object_of

_USAGE_KEYS = ("usage_metadata", "usage", "token_usage", "tokenUsage")
_INPUT_KEYS = ("input_tokens", "prompt_tokens", "promptTokens")
_OUTPUT_KEYS = ("output_tokens", "completion_tokens", "completionTokens")
# Anthropic counts these beside `input_tokens`. LangChain and OpenAI count them in it.
_CACHED_KEYS = ("cache_read_input_tokens", "cache_creation_input_tokens")
_TIME_KEYS = ("created_at", "timestamp", "created")
_COUNT = re.compile("[1-9][0-9]{0,7}")  # so that a total fits the tree's 32-bit column
_LATEST_SECONDS = 10**11  # the year 5138: a greater number counts milliseconds


def fields_of(stored: Any) -> dict[str, Any]:
    """A stored message's fields, together with those that LangChain keeps one level down."""
    stored = object_of(stored)
    own = {key: value for key, value in stored.items() if value is not None or key == "created_at"}
    return {**object_of(stored.get("response_metadata")), **object_of(stored.get("additional_kwargs")), **own}


def model(fields: dict[str, Any]) -> str | None:
    return first_text(fields, "model_name", "model", "model_id")


def usage(fields: dict[str, Any]) -> dict[str, int] | None:
    given = first(fields, _USAGE_KEYS)
    if not isinstance(given, dict):
        return None
    read = _count(given, *_INPUT_KEYS) + sum(_count(given, key) for key in _CACHED_KEYS)
    written = _count(given, *_OUTPUT_KEYS)
    total = _count(given, "total_tokens", "totalTokens") or read + written
    return {"input_tokens": read, "output_tokens": written, "total_tokens": total} if total else None


def created_at(fields: dict[str, Any]) -> datetime | None:
    """From ISO 8601, in UTC unless it says otherwise, or from seconds or milliseconds since 1970."""
    given = first(fields, _TIME_KEYS)
    if given is None:
        return None
    try:
        if isinstance(given, str):
            time = datetime.fromisoformat(given)
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        if isinstance(given, (int, float)):
            return datetime.fromtimestamp(given / 1000 if given > _LATEST_SECONDS else given, UTC)
    except (ValueError, OverflowError, OSError):
        pass
    return None


def _count(given: dict[str, Any], *keys: str) -> int:
    """Some programs write 12 as `12.0` or `"12"`."""
    texts = (str(given.get(key)).removesuffix(".0") for key in keys)
    return next((int(text) for text in texts if _COUNT.fullmatch(text)), 0)
