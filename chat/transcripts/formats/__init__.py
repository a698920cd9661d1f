"""The formats that can be imported. Each module has `recognises(data)` and `parse(data)`."""

from collections.abc import Callable
from typing import Any

from chat.transcripts.formats import chatgpt, claude, langchain, librechat, openai, openwebui, sharegpt
from chat.transcripts.transcript import Transcript

KNOWN = (
    "The known formats are the exports of ChatGPT, Claude, Open WebUI, LibreChat and Threadfold; ShareGPT; "
    "and lists of OpenAI's, Anthropic's or LangChain's messages, alone or as an object's `messages`."
)
# Several have a list called `messages`, so OpenAI's, which asks for nothing more, comes last.
_MODULES = (chatgpt, claude, openwebui, librechat, sharegpt, langchain, openai)


def parser_for(data: Any) -> Callable[[Any], Transcript] | None:
    return next((module.parse for module in _MODULES if module.recognises(data)), None)
