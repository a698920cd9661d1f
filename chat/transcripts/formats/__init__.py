"""The formats that can be imported. Each module has `recognises(data)` and `parse(data)`."""

from collections.abc import Callable
from typing import Any

from chat.transcripts.formats import (
    chatgpt,
    claude,
    langchain,
    librechat,
    openai,
    openwebui,
    refused,
    sharegpt,
)
from chat.transcripts.transcript import Transcript

# Several have a list called `messages`, so OpenAI's, which asks for nothing more, comes last.
_MODULES = (chatgpt, claude, openwebui, librechat, sharegpt, refused, langchain, openai)


def parser_for(data: Any) -> Callable[[Any], Transcript] | None:
    return next((module.parse for module in _MODULES if module.recognises(data)), None)
