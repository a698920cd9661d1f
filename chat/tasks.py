"""The job that a `worker` runs. Procrastinate finds it by this module's name."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from procrastinate.contrib.django import app

from chat.runs.dispatch import TASK_NAME
from chat.runs.executor import execute


@app.task(name=TASK_NAME)
def run_turn(run_id: str) -> None:
    execute(run_id)


def work(concurrency: int) -> None:
    async def run_worker() -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(concurrency + 2))
        connector: Any = app.connector
        with app.replace_connector(connector.get_worker_connector()):
            async with app.open_async():
                await app.run_worker_async(concurrency=concurrency, delete_jobs="always")

    asyncio.run(run_worker())
