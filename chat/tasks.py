"""The job that a `worker` runs, and the worker's loop. Procrastinate finds jobs by this module's name."""

import asyncio
import logging
from typing import Any

import procrastinate
import psycopg
from procrastinate.contrib.django import app
from procrastinate.contrib.django.utils import connector_params
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Status

from chat.engine import dispatch, shutdown
from threadfold.errors import Unavailable
from workflows.db import connections

logger = logging.getLogger("threadfold")
_POLL_SECONDS = 0.05


@app.task(name=dispatch.TASK_NAME)
async def run_turn(run_id: str) -> None:
    """The run has a thread of its own, so that it goes on when the worker leaves or loses the queue."""
    thread = dispatch.start_thread(run_id)
    while thread.is_alive():
        await asyncio.sleep(_POLL_SECONDS)


async def work(concurrency: int) -> None:
    """Take turns from the queue until a stop signal, then let those in flight finish."""
    taking = asyncio.create_task(_take_turns_forever(concurrency))
    stop = shutdown.Shutdown(on_start=taking.cancel)
    await asyncio.wait([taking])
    if not taking.cancelled():
        taking.result()
    await stop.wait()


async def _take_turns_forever(concurrency: int) -> None:
    while True:
        try:
            await asyncio.to_thread(connections.ping)
            await _take_turns(concurrency)
        except* (Unavailable, ConnectorException, psycopg.OperationalError):
            logger.warning("The worker has lost the database, and will reconnect.")
        await asyncio.sleep(1)


async def _take_turns(concurrency: int) -> None:
    connector = _Connector(kwargs=connector_params("default"), min_size=1, max_size=4, timeout=2)
    # An app of its own, since the janitor's thread goes on queueing jobs through Django's.
    queue = procrastinate.App(connector=connector)
    queue.task(name=dispatch.TASK_NAME)(run_turn.func)
    async with queue.open_async(), asyncio.TaskGroup() as tasks:
        # Drop the jobs of workers that have died. The janitor decides what becomes of their runs.
        for job in await queue.job_manager.get_stalled_jobs():
            await queue.job_manager.finish_job(job, Status.FAILED, delete_job=True)
        logger.info("The worker is waiting for turns.")
        tasks.create_task(connector.raise_on_listener_failure())
        await queue.run_worker_async(
            concurrency=concurrency,
            delete_jobs="always",
            install_signal_handlers=False,
            shutdown_graceful_timeout=0,
        )


class _Connector(procrastinate.PsycopgConnector):
    """When its listener cannot reconnect, Procrastinate falls back to slow polling without any notice."""

    def __init__(self, **pool: Any) -> None:
        super().__init__(**pool)
        self._failures: asyncio.Queue[Exception] = asyncio.Queue()

    async def listen_notify(self, *args: Any, **kwargs: Any) -> None:
        try:
            await super().listen_notify(*args, **kwargs)
        except (ConnectorException, psycopg.OperationalError) as failure:
            self._failures.put_nowait(failure)

    async def raise_on_listener_failure(self) -> None:
        raise await self._failures.get()
