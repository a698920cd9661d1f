"""Reading one environment variable. A malformed number is refused with the name of its variable."""

import math
import os
from contextlib import suppress
from typing import Any

import environ
from django.core.exceptions import ImproperlyConfigured

env = environ.Env()


def text(name: str) -> str:
    """django-environ takes `$OTHER` for another variable's value, but a random key may begin with `$`."""
    return env.str(name, "") or os.environ.get(name, "")


def value(name: str, default: Any) -> Any:
    """The variable as the type of its default, which is text, a list or a number."""
    if name not in env:
        return default
    given = text(name)
    if isinstance(default, str):
        return given
    if isinstance(default, list):
        return [each.strip() for each in given.split(",") if each.strip()]
    if not given.strip():
        return default
    with suppress(ValueError):
        if 0 <= (number := type(default)(given)) < math.inf:
            return number
    kind = "whole number" if isinstance(default, int) else "number"
    raise ImproperlyConfigured(f"{name} is {given!r}. Give a {kind}, 0 or more, without a unit.")
