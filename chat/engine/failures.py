"""Why a run failed and where, in words for the person who is waiting for it."""

import re
import traceback

from langgraph.errors import GraphRecursionError

from threadfold.errors import ThreadfoldError

_LONGEST_ERROR = 600
_MODEL_CLIENTS = ("langchain_core.language_models.", "openai.", "anthropic.")
# LangGraph adds this note to an exception for each task that it passes through, the innermost first.
_TASK_NOTE = re.compile(r"During task with name '(.*)' and id '[^']*'")


def reason(failure: BaseException) -> str:
    if isinstance(failure, ThreadfoldError):
        return str(failure)
    if isinstance(failure, GraphRecursionError):
        return "The agent took too many steps without finishing."
    words = _providers_fault(failure) if _raised_in_a_model_call(failure) else None
    return (words or f"The agent failed with {type(failure).__name__}: {failure}")[:_LONGEST_ERROR]


def failed_node(failure: BaseException) -> str:
    """The node that raised it, after those that ran its subgraph. Empty if it came from no node."""
    notes = (_TASK_NOTE.fullmatch(str(note)) for note in getattr(failure, "__notes__", ()))
    return " › ".join(reversed([note[1] for note in notes if note]))


def _raised_in_a_model_call(failure: BaseException) -> bool:
    """A tool can time out or lose a connection too, and the provider is then not to blame."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(failure.__traceback__))
    return any(module.startswith(_MODEL_CLIENTS) for module in modules)


def _providers_fault(failure: BaseException) -> str | None:
    kind, status = type(failure).__name__, getattr(failure, "status_code", None)
    body = getattr(failure, "body", None)
    error = body.get("error", body) if isinstance(body, dict) else None
    words = (error.get("message") if isinstance(error, dict) else None) or failure
    if "Timeout" in kind:
        return "The model's provider timed out."
    if status in (401, 403):  # the provider's own words may quote the key
        return f"The model's provider refused the server's API key (HTTP {status})."
    if status == 429:
        return f"The model's provider reports a rate limit (HTTP 429): {words}"
    if status == 200 or (error and not status):  # an error event, in a stream that began well
        return f"The model's provider failed in the middle of its reply: {words}"
    if status:
        return f"The model's provider answered HTTP {status}: {words}"
    if _broke_off(failure):
        return "The connection to the model's provider was lost before the reply ended."
    if "Connection" in kind:
        return f"The model's provider cannot be reached: {words}"
    return None


def _broke_off(failure: BaseException | None) -> bool:
    """The clients raise the same error for a connection that broke as for one that was never made."""
    while failure and type(failure).__name__ not in ("RemoteProtocolError", "ReadError"):
        failure = failure.__cause__
    return failure is not None
