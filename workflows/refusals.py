"""How a refusal goes over HTTP, from a view or from in front of Django."""

from typing import Any

from threadfold.errors import ThreadfoldError, Unavailable


def error_body(error: ThreadfoldError) -> dict[str, Any]:
    fields = {error.field or "body": [str(error)]} if error.status == 400 else None
    return body(str(error), error.code, fields) | getattr(error, "details", {})


def error_headers(error: ThreadfoldError) -> dict[str, str]:
    if error.status == 401:
        return {"WWW-Authenticate": "Bearer"}
    return {"Retry-After": "1"} if isinstance(error, Unavailable) else {}


def body(detail: str, code: str, fields: dict[str, list[str]] | None = None) -> dict[str, Any]:
    return {"detail": detail, "code": code, **({"fields": fields} if fields else {})}
