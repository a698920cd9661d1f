"""Making the chat model that `THREADFOLD_MODEL` names, and telling its provider's errors apart."""

import json
import os
import re
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.exceptions import ContextOverflowError, ModelInvalidRequestError
from langchain_core.language_models import BaseChatModel
from pydantic import ValidationError

from chat.agents.offline import OfflineModel
from threadfold.errors import Conflict

_OWN_CLASSES = ("openai", "deepseek")
_ADDRESS = re.compile(r"_(URL|BASE|HOST|ENDPOINT)$")
_CREDENTIAL = re.compile(r"_(key|token|token_file|profile)$", re.IGNORECASE)


class AgentUnavailable(Conflict):
    code = "agent_unavailable"


def variables_of(provider: str) -> dict[str, str]:
    """The environment variables that a provider's package reads, as far as their names tell."""
    prefix = f"{provider.partition('_')[0].upper()}_"
    return {name: value for name, value in os.environ.items() if name.startswith(prefix)}


def chat_model(name: str, timeout: float, options_json: str) -> BaseChatModel:
    if name == "offline":
        return OfflineModel()
    provider, _, model_name = name.partition(":")
    if not provider or not model_name:
        raise AgentUnavailable(f"THREADFOLD_MODEL is {name!r}. Use offline, or PROVIDER:NAME.")
    given = _parsed(options_json)
    for variable, value in variables_of(provider).items():
        if not value:  # Compose passes an unset variable on as empty, which a package takes for its value
            del os.environ[variable]
    settings = {**_defaults(provider, timeout, given), **given}
    try:
        if provider in _OWN_CLASSES:
            from chat.agents import openai  # needs the extra

            model = openai.model_class(provider)(**{"model": model_name, **settings})
        else:
            model = init_chat_model(model_name, model_provider=provider, **settings)
    except Exception as error:  # each package has errors of its own for a missing key or a wrong option
        raise AgentUnavailable(f"THREADFOLD_MODEL is {name!r}: {_cause(error, provider)}") from None
    if "stream_chunk_timeout" in type(model).model_fields.keys() - given.keys():
        return model.model_copy(update={"stream_chunk_timeout": timeout})
    return model


def _parsed(options_json: str) -> dict[str, Any]:
    try:
        given = json.loads(options_json or "{}")
    except ValueError as error:
        raise AgentUnavailable(f"THREADFOLD_MODEL_OPTIONS is not valid JSON: {error}") from None
    if not isinstance(given, dict):
        raise AgentUnavailable('THREADFOLD_MODEL_OPTIONS must be an object, such as {"max_tokens": 8000}.')
    return given


def _defaults(provider: str, timeout: float, given: dict[str, Any]) -> dict[str, Any]:
    if provider == "ollama":
        return {"client_kwargs": {"timeout": timeout}}
    names = [*variables_of(provider), *given]
    is_local = "base_url" in given or any(map(_ADDRESS.search, names))
    if provider in ("openai", "anthropic") and is_local and not any(map(_CREDENTIAL.search, names)):
        return {"timeout": timeout, "api_key": "none"}  # a local server needs none, but these clients insist
    return {"timeout": timeout}


def _cause(error: Exception, provider: str) -> str:
    if isinstance(error, ImportError) and provider in _OWN_CLASSES:  # for the others, LangChain says this
        return f"It needs a package. Install it with: pip install langchain-{provider}"
    if isinstance(error, ValidationError):  # its own text would quote the options, and a key among them
        return "; ".join(" ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors())
    return str(error)


def is_refusal(error: Exception) -> bool:
    """Whether the provider, or its package before it, found a request invalid or too long."""
    status = getattr(error, "status_code", None)
    return (
        isinstance(error, ModelInvalidRequestError | ContextOverflowError)
        or status in (400, 413, 422)
        or (status == 500 and "not supported" in str(error))  # llama.cpp, for an image that it cannot read
        or (type(error) in (ValueError, UnicodeEncodeError) and not _got_no_reply(error))
    )


def check_address(error: Exception, provider: str) -> None:
    """Raise a clearer error if what answered was a web site, and no model."""
    headers = getattr(getattr(error, "response", None), "headers", {})
    is_page = "html" in headers.get("content-type", "") and getattr(error, "status_code", None) in (404, 405)
    if is_page or _got_no_reply(error):
        setting = next(filter(_ADDRESS.search, variables_of(provider)), "THREADFOLD_MODEL_OPTIONS")
        raise AgentUnavailable(
            f"What answered at the provider's address is not a model's API. Check the address in {setting}."
        ) from error


def _got_no_reply(error: Exception) -> bool:
    """LangChain has no class for a response without one event of a stream in it."""
    return isinstance(error, ValueError) and str(error).startswith("No generation")
