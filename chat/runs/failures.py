"""Why a run failed, in words for the person who is waiting for it."""

from langgraph.errors import GraphRecursionError

from workflows.errors import ThreadfoldError

_LONGEST_ERROR = 600


def reason(failure: BaseException) -> str:
    if isinstance(failure, ThreadfoldError):
        return str(failure)
    if isinstance(failure, GraphRecursionError):
        return "The agent took too many steps without finishing."
    kind, status = type(failure).__name__, getattr(failure, "status_code", None)
    if "Timeout" in kind:
        return "The model's provider timed out."
    if status in (401, 403):  # the provider's own words may quote the key
        return f"The model's provider refused the server's API key (HTTP {status})."
    if status == 429:
        lead = "The model's provider reports a rate limit (HTTP 429)"
    elif status:
        lead = f"The model's provider answered HTTP {status}"
    else:
        lead = (
            "The model's provider cannot be reached"
            if "Connection" in kind
            else f"The agent failed with {kind}"
        )
    body = getattr(failure, "body", None)
    body = body.get("error", body) if isinstance(body, dict) else None
    words = body.get("message") if isinstance(body, dict) else None
    return f"{lead}: {words or failure}"[:_LONGEST_ERROR]
