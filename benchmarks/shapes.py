"""Other shapes of work, each at two sizes. Ten times the work should cost at most about ten times as much."""

import gc
import random
import tracemalloc
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from django.contrib.auth.models import User
from django.test import Client
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.checkpoint.base import empty_checkpoint

from benchmarks.figures import Row, at_most, duration, medians, size
from benchmarks.replay import conversation
from checkpoints.inspector.sizes import workflow_sizes
from checkpoints.savers import DjangoSaver
from tests.support.postgres import Postgres
from threadfold.cache import CACHE_BYTES, cache
from workflows.models import Workflow

_Work = Callable[[], object]


class _Thread:
    def __init__(self, user: User) -> None:
        self.workflow, self.saver = Workflow.objects.create(owner=user), DjangoSaver(user)
        self.head: Any = {"configurable": {"thread_id": self.workflow.thread_id}}

    def put(self, values: dict[str, Any], parent: Any = None) -> None:
        self.head = self.saver.put(
            parent or self.head, {**empty_checkpoint(), "channel_values": values}, {}, {}
        )

    def read(self) -> None:
        cache.clear()
        assert self.saver.get_tuple(self.head)

    @property
    def stored(self) -> int:
        return workflow_sizes(self.workflow).stored


def measure(postgres: Postgres, arguments: Namespace) -> Iterator[Row]:
    user, messages = User.objects.create_superuser("bench"), conversation(arguments.transcripts, 10_000)
    browser = Client(headers={"Host": "localhost"})
    browser.force_login(user)
    rng = random.Random(0)

    def get(path: str) -> None:
        response: Any = browser.get(path)
        assert response.status_code == 200
        for _ in response:
            pass

    def route(thread: _Thread, path: str) -> _Work:
        return partial(get, path.format(thread.workflow.pk))

    def threads(sizes: tuple[int, int], fill: Callable[[_Thread, int], None]) -> list[_Thread]:
        made = [_Thread(user), _Thread(user)]
        for thread, count in zip(made, sizes, strict=True):
            fill(thread, count)
        return made

    def grow(thread: _Thread, count: int) -> None:
        for n in range(count):
            thread.put({"messages": messages[: n + 1]})

    pair = threads((10_000, 1000), grow)
    label = "10,000 messages, against 1,000"
    yield at_most(f"{label}: bytes stored", size, pair[0].stored, pair[1].stored)
    yield from _costs(f"{label}: read", *(thread.read for thread in pair))
    yield from _costs(f"{label}: the page", *(route(thread, "/workflows/{}/") for thread in pair))
    yield from _costs(f"{label}: the Steps view", *(route(t, "/workflows/{}/steps/") for t in pair))
    yield from _costs(
        f"{label}: trace as JSON Lines", *(route(t, "/api/v1/workflows/{}/trace/?format=jsonl") for t in pair)
    )
    puts = (
        partial(thread.put, {"messages": messages[:count]})
        for thread, count in zip(pair, (10_000, 1000), strict=True)
    )
    yield from _costs(f"{label}: `put`", *puts)

    def fork(thread: _Thread, count: int) -> None:
        grow(thread, 50)
        parent = thread.head
        for n in range(count):
            thread.put({"messages": [*messages[:50], HumanMessage(f"Edit {n}", id=str(n))]}, parent)

    pair = threads((500, 50), fork)
    newest = (
        f"/api/v1/workflows/{t.workflow.pk}/branches/?thread_ts={t.head['configurable']['checkpoint_id']}"
        for t in pair
    )
    yield from _costs("500 forks, against 50: `branches/`", *(partial(get, path) for path in newest))
    yield from _costs(
        "500 forks, against 50: the tree", *(route(thread, "/workflows/{}/tree/") for thread in pair)
    )

    def result(count: int) -> Callable[[int], dict[str, Any]]:
        large = ToolMessage(rng.randbytes(count // 2).hex(), tool_call_id="call", id="large")
        return lambda step: {"messages": [large, *messages[:step]]}

    def files(count: int) -> Callable[[int], dict[str, Any]]:
        contents = {f"file{n}": rng.randbytes(1000).hex() for n in range(count)}
        return lambda step: (
            contents.update({f"file{step % count}": rng.randbytes(1000).hex()}) or {"files": contents}
        )

    for label, states in (
        ("A 5 MB tool result that stays, against 0.5 MB", (result(5 * 10**6), result(5 * 10**5))),
        ("1,000 files with one changing, against 100", (files(1000), files(100))),
    ):
        yield from _steps(label, user, states)

    def slide(thread: _Thread, count: int) -> None:
        for n in range(count):
            thread.put({"messages": messages[max(n - 20, 0) : n + 1]})

    pair = threads((3000, 300), slide)
    yield at_most(
        "A window of 20 after 3,000 steps, against 300: bytes stored", size, pair[0].stored, pair[1].stored
    )
    yield from _costs(
        "A window of 20 after 3,000 steps, against 300: read", *(thread.read for thread in pair)
    )

    times = []
    for count in (1000, 9000):
        Workflow.objects.bulk_create(Workflow(owner=user, incremental=True) for _ in range(count))
        times.append(medians(partial(get, "/"), partial(get, "/admin/workflows/workflow/"), rounds=5))
    for index, name in enumerate(("the list", "the admin")):
        yield at_most(f"10,000 workflows, against 1,000: {name}", duration, times[1][index], times[0][index])
    yield _cache_row(user, messages)


def _steps(label: str, user: User, states: tuple[Any, Any]) -> Iterator[Row]:
    pair, steps = [_Thread(user), _Thread(user)], iter(range(1, 10**6))

    def step(index: int) -> None:
        pair[index].put(states[index](next(steps) // 2))

    step(0)
    step(1)
    before = [thread.stored for thread in pair]
    large, small = medians(partial(step, 0), partial(step, 1), rounds=50)
    yield at_most(f"{label}: `put`", duration, large, small)
    added = [(thread.stored - start) / 50 for thread, start in zip(pair, before, strict=True)]
    yield at_most(f"{label}: bytes for a step", size, added[0], added[1])
    yield from _costs(f"{label}: read", *(thread.read for thread in pair))


def _costs(label: str, large: _Work, small: _Work) -> Iterator[Row]:
    times, peaks = medians(large, small, rounds=5), [_peak(large), _peak(small)]
    ours, other = (f"{duration(time)}, {size(peak)}" for time, peak in zip(times, peaks, strict=True))
    yield Row(
        f"{label} (time, peak memory)", ours, other, f"{times[0] / times[1]:.1f}×, {peaks[0] / peaks[1]:.1f}×"
    )


def _peak(work: _Work) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _cache_row(user: User, messages: list[Any]) -> Row:
    """What clearing the cache frees, after far more state than it may hold has gone through it."""
    tracemalloc.start()
    cache.clear()
    padding = "x" * 100_000
    for n in range(1000):
        _Thread(user).put({"messages": [*messages[:20], HumanMessage(f"{n}{padding}", id="last")]})
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    cache.clear()
    gc.collect()
    held -= tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return at_most("Cache after 1,000 workflows, against its bound", size, held, CACHE_BYTES, 1)
