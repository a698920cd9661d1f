"""Which items a search's filter selects, and which namespaces a listing does."""

import operator
from collections.abc import Callable
from typing import Any

from langgraph.store.base import MatchCondition

from threadfold.errors import Invalid

_OPERATORS = {
    "$eq": operator.eq,
    "$ne": operator.ne,
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}


def compile_filter(wanted: Any) -> Callable[[Any], bool]:
    """A test of a value. An object in the filter tests the keys that it names, and anything else equality."""
    if not isinstance(wanted, dict):
        return lambda value: value == wanted
    tests = [_compile_entry(key, operand) for key, operand in wanted.items()]
    return lambda value: all(test(value) for test in tests)


def _compile_entry(key: str, operand: Any) -> Callable[[Any], bool]:
    if not key.startswith("$"):
        test = compile_filter(operand)
        return lambda value: isinstance(value, dict) and test(value.get(key))
    if key not in _OPERATORS:
        raise Invalid(f"A filter has no operator {key}. Use {', '.join(_OPERATORS)}.", field="filter")

    def compare(value: Any) -> bool:
        try:
            return _OPERATORS[key](value, operand)
        except TypeError:  # a missing value, or a text beside a number, is neither greater nor less
            return False

    return compare


def namespace_matches(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    length = len(condition.path)
    if length > len(namespace):
        return False
    labels = namespace[:length] if condition.match_type == "prefix" else namespace[len(namespace) - length :]
    return all(wanted in ("*", label) for wanted, label in zip(condition.path, labels, strict=True))
