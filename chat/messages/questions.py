"""A clarification question: read from what a model sent, and repaired where the meaning is plain."""

import json
from typing import Any

TOOL_NAME = "clarification_question"
ANSWER = "clarification_answer"  # an answer's sub-type, and the key under which it holds what was chosen
FEWEST_OPTIONS, MOST_OPTIONS = 2, 6


def normalise(arguments: Any) -> dict[str, Any]:
    """`{question, options, multiple?}`, with an id for each option. `ValueError` says what to mend."""
    arguments = _unquoted(arguments)
    question = arguments.get("question") if isinstance(arguments, dict) else None
    if not isinstance(question, str) or not question.strip():
        raise ValueError("`question` is missing. Send valid JSON with `question` and `options`.")
    given = _unquoted(arguments.get("options"))
    if not isinstance(given, list):
        raise ValueError("`options` must be a list of strings, or of objects with a `label`.")
    by_label: dict[str, dict[str, Any]] = {}
    for option in map(_option, given):
        by_label.setdefault(option["label"].casefold(), option)
    options = list(by_label.values())
    if not FEWEST_OPTIONS <= len(options) <= MOST_OPTIONS:
        raise ValueError(f"Give {FEWEST_OPTIONS} to {MOST_OPTIONS} different options, not {len(options)}.")
    wanted = {option["id"] for option in options}
    taken: set[str] = set()
    for number, option in enumerate(options, 1):
        if not option["id"] or option["id"] in taken:
            option["id"] = f"option-{number}"
            while option["id"] in wanted:
                option["id"] += "x"
        taken.add(option["id"])
    multiple = {"multiple": True} if _is_true(arguments.get("multiple")) else {}
    return {"question": question.strip(), "options": options, **multiple}


def parse(arguments: Any) -> dict[str, Any] | None:
    try:
        return normalise(arguments)
    except ValueError:
        return None


def _option(given: Any) -> dict[str, Any]:
    given = given if isinstance(given, dict) else {"label": given}
    label = _scalar(given.get("label")) or _scalar(given.get("text")) or _scalar(given.get("id"))
    if not label:
        raise ValueError("Each option needs a `label`.")
    return {
        "id": _scalar(given.get("id")),
        "label": label,
        "description": _scalar(given.get("description")) or None,
        "recommended": _is_true(given.get("recommended")),
    }


def _is_true(value: Any) -> bool:
    return str(value).lower() == "true"


def _scalar(value: Any) -> str:
    return str(value).strip() if isinstance(value, (str, int, float)) else ""


def _unquoted(value: Any) -> Any:
    """Models often send JSON inside a string."""
    try:
        return json.loads(value, parse_constant=str) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value
