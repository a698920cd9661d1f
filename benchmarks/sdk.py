"""A streamed turn through LangGraph's SDK, beside Aegra, with the same graph on the same PostgreSQL.

Aegra needs Python 3.12 or newer, so it has an environment of its own. Name its interpreter in
`AEGRA_PYTHON`, after `python3.12 -m venv DIR && DIR/bin/pip install aegra-api`.
"""

import json
import os
import statistics
import subprocess
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
from django.contrib.auth.models import User
from langgraph_sdk import get_sync_client
from langgraph_sdk.client import SyncLangGraphClient

from benchmarks.figures import Row, at_most, duration
from tests.support.postgres import Postgres, free_port
from tests.support.server import Server
from workflows.tokens import create_token

_THREADS, _TURNS = 5, 20  # and one more thread, which warms the servers up
_PROJECT = {"dependencies": ["."], "graphs": {"agent": f"{Path(__file__).with_name('sdk_graph.py')}:graph"}}


def measure(postgres: Postgres, arguments: Namespace) -> Iterator[Row]:
    if not (python := os.environ.get("AEGRA_PYTHON")):
        yield Row("An SDK turn, against Aegra", "not measured: AEGRA_PYTHON is not set")
        return
    token = create_token(User.objects.create_user("bench"))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "langgraph.json").write_text(json.dumps(_PROJECT))
        with (
            Server(env={**os.environ, "THREADFOLD_PROJECT": folder}) as server,
            _aegra(python, folder, postgres.create("aegra")) as aegra_url,
        ):
            ours = get_sync_client(url=f"{server.url}/api/langgraph", api_key=token)
            theirs = get_sync_client(url=aegra_url, api_key=None)
            _conversation(ours, theirs)
            turns = [turn for _ in range(_THREADS) for turn in _conversation(ours, theirs)]
    our_token, our_turn, their_token, their_turn = map(statistics.median, zip(*turns, strict=True))
    yield at_most("An SDK turn's first token, against Aegra", duration, our_token, their_token, 1.25)
    yield at_most("A whole SDK turn, against Aegra", duration, our_turn, their_turn, 1.5)


def _conversation(*clients: SyncLangGraphClient) -> list[list[float]]:
    """The servers take turns, so that a busy moment of the machine falls on both alike."""
    threads = [(client, client.threads.create()["thread_id"]) for client in clients]
    return [[each for thread in threads for each in _turn(*thread, count)] for count in range(1, _TURNS + 1)]


def _turn(client: SyncLangGraphClient, thread_id: str, count: int) -> tuple[float, float]:
    """The seconds to the first token and to the end of the stream, in the modes that `useStream` asks for."""
    time.sleep(0.05)  # for what the other server does after its stream has ended
    message: Any = {"messages": [{"role": "user", "content": f"Question {count}"}]}
    tokens, messages, started = [], [], time.perf_counter()
    for part in client.runs.stream(
        thread_id, "agent", input=message, stream_mode=["values", "messages-tuple"]
    ):
        if part.event == "messages":
            tokens.append(time.perf_counter() - started)
        elif part.event == "values":
            messages = part.data["messages"]
    ended = time.perf_counter() - started
    assert len(messages) == 2 * count
    assert len(tokens) >= 20
    return tokens[0], ended


@contextmanager
def _aegra(python: str, folder: str, database_url: str) -> Iterator[str]:
    port = free_port()
    env = {**os.environ, "DATABASE_URL": database_url, "AEGRA_CONFIG": "langgraph.json", "PYTHONPATH": ""}
    env.update(LOG_LEVEL="WARNING", ENV_MODE="PRODUCTION")
    command = [python, "-m", "uvicorn", "aegra_api.main:app", f"--port={port}", "--no-access-log"]
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            while not _answers(url := f"http://127.0.0.1:{port}"):
                if process.poll() is not None:
                    raise RuntimeError("Aegra did not start.")
                time.sleep(0.2)
            yield url
        finally:
            process.kill()


def _answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health", timeout=60).is_success
    return False
