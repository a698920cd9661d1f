"""Timing, and a row of the table."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

COLUMNS = ("Measure", "Threadfold", "Compared with", "Result", "Target")


class Row(NamedTuple):
    measure: str
    ours: str
    other: str = ""
    result: str = ""
    target: str = ""


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(*works: Callable[[], object], rounds: int = 41) -> list[float]:
    """The works take turns, so that a busy moment of the machine falls on all alike."""
    times = [[seconds(work) for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def duration(value: float) -> str:
    return f"{value:,.1f} s" if value >= 1 else f"{value * 1000:.3g} ms"


def size(value: float) -> str:
    return f"{value / 1e6:,.2f} MB" if value >= 1e5 else f"{value:,.0f} B"


def at_most(
    measure: str, show: Callable[[float], str], ours: float, other: float, target: float | None = None
) -> Row:
    verdict = f"at most {target}×: {'met' if ours / other <= target else '**missed**'}" if target else ""
    return Row(measure, show(ours), show(other), f"{ours / other:.2f}×", verdict)


def at_least(
    measure: str, show: Callable[[float], str], ours: float, other: float, target: float | None = None
) -> Row:
    verdict = f"at least {target}×: {'met' if other / ours >= target else '**missed**'}" if target else ""
    return Row(
        measure,
        show(ours),
        show(other),
        f"{other / ours:,.1f}× {'smaller' if show is size else 'faster'}",
        verdict,
    )
