"""Requests a second, and the 95th percentile, for 16 clients on the same machine as the server."""

import statistics
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
from django.contrib.auth.models import User

from benchmarks.figures import Row, duration, seconds
from tests.support.postgres import Postgres
from tests.support.server import Server
from workflows.tokens import create_token

_CLIENTS, _SECONDS, _MESSAGES = 16, 10, 20


class _Client:
    def __init__(self, http: httpx.Client) -> None:
        self._http, self._steps = http, count()
        self._path = f"workflows/{http.post('workflows/', json={}).json()['id']}/"
        self.write()

    def write(self) -> None:
        step = next(self._steps)
        messages = [
            {"id": n, "role": "user", "content": f"Message {n}. " * 20} for n in range(step, step + _MESSAGES)
        ]
        ids = {"thread_ts": f"{step:09}", "parent_ts": f"{step - 1:09}" if step else None}
        body = {**ids, "checkpoint": {"channel_values": {"messages": messages}}}
        self._http.post(f"{self._path}checkpoints/", json=body).raise_for_status()

    def read(self) -> None:
        self._http.get(f"{self._path}messages/", params={"page_size": _MESSAGES}).raise_for_status()


def measure(postgres: Postgres, arguments: Namespace) -> Iterator[Row]:
    token = create_token(User.objects.create_user("bench"))
    with Server("--workers", "2") as server, ThreadPoolExecutor(_CLIENTS) as pool:
        clients = [_Client(server.client(token)) for _ in range(_CLIENTS)]
        for name, works in (
            ("posting checkpoints", [c.write for c in clients]),
            ("reading messages", [c.read for c in clients]),
        ):
            times = [each for found in pool.map(_repeat, works) for each in found]
            slow = duration(statistics.quantiles(times, n=20)[-1])
            yield Row(
                f"16 clients {name}, 2 server processes",
                f"{len(times) / _SECONDS:.0f} a second",
                "",
                f"95% within {slow}",
            )


def _repeat(work: Callable[[], None]) -> list[float]:
    times, deadline = [], time.monotonic() + _SECONDS
    while time.monotonic() < deadline:
        times.append(seconds(work))
    return times
