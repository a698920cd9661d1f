"""Stopping a server or a worker: take no new runs, let those in flight finish, and hand over the rest."""

import asyncio
import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

from chat.engine import dispatch, lease, lifecycle, restart
from chat.live import mail
from chat.live.hub import hub
from threadfold.errors import ThreadfoldError
from workflows.conf import options
from workflows.db import connections

logger = logging.getLogger("threadfold")
_POLL_SECONDS = 0.05


class Shutdown:
    """Handles the stop signals from now on. Make it in the main thread, inside its event loop."""

    def __init__(self, on_start: Callable[[], object]) -> None:
        self._on_start, self._loop = on_start, asyncio.get_running_loop()
        self._deadline: float | None = None
        self._started = asyncio.Event()
        self._stopped = asyncio.create_task(self._stop())
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self._deadline is not None and number == signal.SIGINT:  # Ctrl-C once more
            self._deadline = time.monotonic()
        self.start()

    def start(self) -> None:
        if self._deadline is None:
            self._deadline = time.monotonic() + options.STOP_SECONDS
            lease.stopping.set()
            self._loop.call_soon_threadsafe(self._started.set)

    async def wait(self) -> None:
        """Return when the process may end, or end it."""
        if await self._stopped:
            logging.shutdown()
            os._exit(0)  # Python would wait for the threads of the tools that are still running

    async def _stop(self) -> bool:
        """Gives whether anything is unfinished."""
        await self._started.wait()
        self._on_start()
        if count := len(_run_threads()):
            logger.info("Waiting up to %g s for %d runs. Ctrl-C stops waiting.", options.STOP_SECONDS, count)
        while _run_threads() and time.monotonic() < (self._deadline or 0):
            await asyncio.sleep(_POLL_SECONDS)
        unfinished = bool(_run_threads())
        await asyncio.to_thread(_hand_over)
        lifecycle.stop_waiting.set()
        hub.close()
        await asyncio.to_thread(mail.wait_until_sent)
        return unfinished


def _run_threads() -> list[threading.Thread]:
    return [thread for thread in threading.enumerate() if thread.name == dispatch.THREAD_NAME]


def _hand_over() -> None:
    for run in lease.in_this_process():
        with suppress(ThreadfoldError):  # it is deleted, or its lease will end and do the same
            connections.with_db_connection(restart.take_over)(run)
