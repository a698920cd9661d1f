"""What each process counts for `/metrics`. Without a token for that, it times nothing.

With `PROMETHEUS_MULTIPROC_DIR`, which the settings set, the counts are files that a scrape adds up.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from http import HTTPMethod
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, multiprocess

from workflows.conf import options

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_own = CollectorRegistry()  # not the default one, which belongs to a project that embeds these apps
# Each has a label, so that a process that counts nothing makes no file.
_requests = Counter("threadfold_requests", "Requests answered.", ["method", "route", "status"], registry=_own)
_request_seconds = Histogram(
    "threadfold_request_seconds", "Time until an answer begins.", ["route"], buckets=_SECONDS, registry=_own
)
_write_seconds = Histogram(
    "threadfold_write_seconds", "Time that a write takes.", ["kind"], buckets=_SECONDS, registry=_own
)
_open_streams = Gauge(
    "threadfold_open_streams", "Streams that are open.", ["kind"], multiprocess_mode="livesum", registry=_own
)


def count_request(method: str, route: str, status: int, seconds: float) -> None:
    if not options.METRICS_TOKEN:
        return
    _requests.labels(method if method in HTTPMethod.__members__ else "other", route, status).inc()
    _request_seconds.labels(route).observe(seconds)


@contextmanager
def timed_write(kind: str) -> Iterator[None]:
    """Time a write. It works as a context manager or as a decorator."""
    with _write_seconds.labels(kind).time() if options.METRICS_TOKEN else nullcontext():
        yield


def set_open_streams(count: int) -> None:
    _open_streams.labels("events").set(count)


def collect() -> Iterable[Metric]:
    """The counts of every process on this machine."""
    if not _files():
        return _own.collect()
    for pid in {_writer_of(file) for file in _files()}:
        if not _is_alive(pid):
            multiprocess.mark_process_dead(pid)  # its streams are closed, and its counts stay
    return multiprocess.MultiProcessCollector(None).collect()


def start_afresh() -> None:
    """Reset the counts, unless another process still runs. Prometheus misreads a partial reset."""
    if not any(_is_alive(pid) for pid in map(_writer_of, _files()) if pid != os.getpid()):
        for file in _files():
            file.unlink(missing_ok=True)


def _files() -> list[Path]:
    folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
    return list(Path(folder).glob("*_*.db")) if folder else []


def _writer_of(file: Path) -> int:
    return int(file.stem.rpartition("_")[2])


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # signal 0 only checks that the process exists
    except (ProcessLookupError, PermissionError):  # or another user's process has taken the id
        return False
    return True
