"""A client of the event stream."""

import json
import time
from contextlib import contextmanager

import httpx


@contextmanager
def listen(url, token, workflow_id, last=None):
    """Gives a function that reads events up to the first that has the given fields."""
    headers = {
        "Authorization": f"Bearer {token}",
        "Accept": "text/event-stream",
        **({"Last-Event-ID": last} if last else {}),
    }
    with httpx.stream(
        "GET", f"{url}/api/v1/workflows/{workflow_id}/events/", headers=headers, timeout=30
    ) as response:
        assert response.status_code == 200
        events = _events(response.iter_lines())

        def until(**fields):
            seen, deadline = [next(events)], time.monotonic() + 40
            while not fields.items() <= seen[-1].items():
                assert time.monotonic() < deadline, seen  # heartbeats would keep it waiting for an hour
                seen.append(next(events))
            return seen

        yield until


def _events(lines):
    event = {}
    for line in lines:
        name, _, value = line.partition(": ")
        if name == "data":
            yield {**event, **json.loads(value)}
        elif line.startswith(":"):
            yield {"comment": value}
        event = {**event, name: value} if line else {}
