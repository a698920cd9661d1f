"""Threadfold in a process that starts quickly, since it is forked from one that has the libraries loaded.

None of Threadfold's own modules is loaded before the fork, so each process begins with no state of ours.
"""

import gc
import io
import multiprocessing
import os
import signal
import time
from contextlib import suppress

import django
import httpx
import uvicorn
from django.core.management import call_command

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        "django.contrib.admin",
        "django.core.management.commands.migrate",
        "django.db.backends.postgresql.base",
        "django.test",
        "httpx",
        "langchain.agents",
        "langgraph_sdk",
        "markdown_it",
        "prometheus_client",
        "psycopg_pool",
        "pytest",
        "rest_framework.serializers",
        "strawberry",
        "uvicorn",
    ]
)


class Forked:
    def __init__(self, env, job, *arguments):
        self._process = _forks.Process(target=_run, args=[env, job, arguments])
        self._process.start()

    def wait_until_serving(self, url):
        with httpx.Client(timeout=60) as client:
            while self._process.is_alive():
                with suppress(httpx.TransportError):
                    client.get(f"{url}/healthz").raise_for_status()
                    return
                time.sleep(0.02)
        raise RuntimeError("The server did not start.")

    def kill(self):
        self._process.kill()
        self._process.join()
        assert self._process.exitcode == -signal.SIGKILL, "it had ended by itself"


def serve(port):
    uvicorn.run("config.asgi:application", port=port, log_config=None, access_log=False)


def repeat(commands, marker):
    """Run management commands over and over, and create the file `marker` just before the first."""
    django.setup()
    marker.touch()
    while True:
        for arguments in commands:
            call_command(*arguments, stdout=io.StringIO())


def _run(env, job, arguments):
    gc.freeze()
    os.environ.update(env)
    job(*arguments)
