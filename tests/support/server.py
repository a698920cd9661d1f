"""`threadfold` in a process of its own."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

import httpx

from tests.support.postgres import free_port

THREADFOLD = [sys.executable, str(Path(__file__).parents[2] / "manage.py")]


class Process:
    def __init__(self, *arguments: str, env: Mapping[str, str] = os.environ, program=THREADFOLD) -> None:
        self._command, self._env = [*program, *arguments], env

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.kill()

    def start(self) -> None:
        self.process = subprocess.Popen(
            self._command, env=self._env, stdout=subprocess.DEVNULL, start_new_session=True
        )

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Server(Process):
    def __init__(self, *arguments: str, **options) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        super().__init__("serve", "--no-demo", "--port", str(port), *arguments, **options)

    def start(self) -> None:
        super().start()
        while self.process.poll() is None:
            if self.answers():
                return
            time.sleep(0.1)
        raise RuntimeError("The server did not start.")

    def answers(self) -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/healthz", timeout=60).raise_for_status().is_success
        return False

    def client(self, token: str) -> httpx.Client:
        return httpx.Client(
            base_url=f"{self.url}/api/v1/", headers={"Authorization": f"Bearer {token}"}, timeout=120
        )
