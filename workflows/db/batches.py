"""Working through many rows a few at a time."""

from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def batches(things: Iterable[T], size: int) -> Iterable[list[T]]:
    rest = iter(things)
    while batch := list(islice(rest, size)):
        yield batch
