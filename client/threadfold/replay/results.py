"""What a replay found, and how it prints."""

import reprlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from typing import Any, Literal, NamedTuple

_MOST_RESULTS, _MOST_LINES, _WIDTH = 20, 5, 60  # in a report; the results themselves have everything
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = _WIDTH
_brief.maxlevel = 3


class _Nothing:
    def __repr__(self) -> str:
        return "nothing"


NOTHING: Any = _Nothing()  # in place of a value that one side did not write


class Difference(NamedTuple):
    stored: Any
    replayed: Any


@dataclass(frozen=True, repr=False)
class Result:
    """One run of a node. `checkpoint_id` names the checkpoint that it started from."""

    thread_id: str
    checkpoint_ns: str
    checkpoint_id: str
    node: str
    outcome: Literal["same", "changed", "raised", "missing"]
    # By channel. `__next__` has the nodes that it led to, and `__interrupt__` the question that it left open.
    differences: dict[str, Difference] = field(default_factory=dict)
    error: Exception | None = None

    def __repr__(self) -> str:
        node = "|".join([*node_path(self.checkpoint_ns), self.node])
        lines = [f"{self.outcome}: {node} in thread {self.thread_id!r} at {self.checkpoint_id}"]
        if self.error:
            lines.append(f"{type(self.error).__name__}: {self.error}".splitlines()[0][: 3 * _WIDTH])
        if self.outcome == "missing":
            lines.append("The thread is waiting at this node, and the graph lacks it.")
        changes = (line for channel, each in self.differences.items() for line in _changes(channel, *each))
        lines += islice(changes, _MOST_LINES)
        if next(changes, None):
            lines.append("…")
        return "\n    ".join(lines)


class Report(list[Result]):
    """The results of a replay, thread by thread and oldest first."""

    def __init__(self, results: list[Result], unused_nodes: list[str]) -> None:
        super().__init__(results)
        self.unused_nodes = unused_nodes  # those that were named, and have no result

    def __repr__(self) -> str:
        counts = Counter(result.outcome for result in self)
        summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        lines = [f"Results: {summary or 'none'}."]
        notable = [result for result in self if result.outcome != "same"]
        lines += map(repr, notable[:_MOST_RESULTS])
        if len(notable) > _MOST_RESULTS:
            lines.append(f"… and {len(notable) - _MOST_RESULTS} more.")
        if self.unused_nodes:
            lines.append(f"These threads have no stored run of: {', '.join(self.unused_nodes)}.")
        return "\n".join(lines)


def node_path(checkpoint_ns: str) -> list[str]:
    """The nodes that lead to a namespace, outermost first."""
    return [part.partition(":")[0] for part in checkpoint_ns.split("|") if part and not part.isdigit()]


def _changes(path: str, stored: Any, replayed: Any) -> Iterator[str]:
    """A line for each innermost place at which two values differ."""
    if stored == replayed:
        return
    if isinstance(stored, dict) and isinstance(replayed, dict):
        for key in stored | replayed:
            yield from _changes(f"{path}.{key}", stored.get(key, NOTHING), replayed.get(key, NOTHING))
    elif isinstance(stored, list) and isinstance(replayed, list):
        for index, pair in enumerate(zip_longest(stored, replayed, fillvalue=NOTHING)):
            yield from _changes(f"{path}[{index}]", *pair)
    else:
        if isinstance(stored, str) and isinstance(replayed, str):
            first = next(n for n, (a, b) in enumerate(zip_longest(stored, replayed)) if a != b)
            start = first - _WIDTH // 3
            if start > 0 and max(len(stored), len(replayed)) > _WIDTH - 2:
                stored, replayed = f"…{stored[start:]}", f"…{replayed[start:]}"
        yield f"{path}: {_brief.repr(stored)} -> {_brief.repr(replayed)}"
