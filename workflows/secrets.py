"""The one place that decides which keys hold secrets.

LangGraph copies a graph's `configurable` into each checkpoint's metadata, and projects keep API keys there.
Only the owner's saver gets such a value back. Whatever else shows, indexes, exports or copies metadata, a
config or a run's context passes it through `without_secrets` first.
"""

import re
from typing import Any

# The words of `openai_api_key`, `x-api-key`, `apiKey` and `APIKey`. Digits only separate words.
_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

# It is searched in a name's words, in lower case and with spaces between them.
_SECRET = re.compile(
    r"""
      (secret|password|passwd|passphrase|passcode|credential|apikey)s?\b  # also PGPASSWORD
    | \b(authorization|bearer|cookies?|creds|dsn|jwt|otp|pwd|sas|service\ account)\b
    | token\b
    | \b(access|api|auth|github|id|oauth|refresh|session)\ tokens\b  # other tokens are what a model counts
    | \b(access|anthropic|api|auth|encryption|openai|private|secret|signing)\ ?keys?\b
    | \b(auth|auth\ headers?|keys?|pass|pat)$
    | \b(amqp|broker|conn|connection|database|db|mongo|mongodb|neo\ j|postgres|redis|\w*sql|webhook)
      \ (str|string|uri|url)\b
    """,
    re.VERBOSE,
)
# Phrases in which "key", "pass" and "token" have another meaning.
_HARMLESS = re.compile(
    r"""
      \b(cache|foreign|idempotency|input|issue|output|partition|primary|project|public|routing|sort)\ keys?$
    | \b(chat|conversation|customer|org|organization|team|tenant|thread|ticket|workspace)\ keys?$
    | \bboarding\ pass$
    | \btoken\ (budget|count|limit|type|usage)\b
    | \b(max|min|per)\ token\b
    """,
    re.VERBOSE,
)


def is_secret(key: object) -> bool:
    """Whether the words of a key's name say that it holds a secret. `max_tokens` and `passenger` do not."""
    words = " ".join(_WORD.findall(str(key))).lower()
    return bool(_SECRET.search(_HARMLESS.sub("harmless", words)))


def without_secrets(data: Any) -> Any:
    """A copy of plain data that lacks the keys that hold secrets, at any depth."""
    if isinstance(data, dict):
        return {key: without_secrets(value) for key, value in data.items() if not is_secret(key)}
    if isinstance(data, list | tuple):
        return [without_secrets(each) for each in data]
    return data
