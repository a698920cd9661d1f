import os
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from django.db import connection
from langgraph_sdk import get_sync_client

from tests.support.server import Process, Server

PROJECTS = Path(__file__).with_name("projects")


def said(text):
    return {"messages": [{"role": "user", "content": text}]}


def texts(values):
    return [message["content"] for message in values["messages"]]


@pytest.fixture
def project(request, settings):
    """The folder in `projects/` that the server hosts. A test names another with `hosting`."""
    settings.THREADFOLD_PROJECT = str(PROJECTS / getattr(request, "param", "varied"))


def hosting(name):
    return pytest.mark.parametrize("project", [name], indirect=True)


@pytest.fixture
def sdk_url(url, project):
    return f"{url}/api/langgraph"


@pytest.fixture
def sdk(sdk_url, api):
    with get_sync_client(url=sdk_url, api_key=api.token) as client:
        yield client


@pytest.fixture
def http(sdk_url, api):
    with httpx.Client(base_url=sdk_url, headers={"x-api-key": api.token}, timeout=60) as client:
        yield client


@pytest.fixture
def thread(sdk):
    return sdk.threads.create()["thread_id"]


@pytest.fixture
def end_user(sdk_url):
    """Makes a client of the `research` project. Like any SDK client, it may send a key that is not ours."""
    with ExitStack() as clients:
        yield lambda name: clients.enter_context(
            get_sync_client(
                url=sdk_url, api_key="lsv2-unrelated", headers={"Authorization": f"Bearer pass-{name}"}
            )
        )


@pytest.fixture
def release(tmp_path):
    """A file that the message `wait FILE` waits for."""
    yield tmp_path / "release"
    (tmp_path / "release").touch()


@pytest.fixture(scope="module")
def server_with_worker(django_db_setup):
    if connection.vendor != "postgresql":
        pytest.skip("needs the run on PostgreSQL (set DATABASE_URL)")
    database = urlsplit(os.environ["DATABASE_URL"])._replace(path=f"/{connection.settings_dict['NAME']}")
    env = {**os.environ, "DATABASE_URL": database.geturl(), "THREADFOLD_LOG_LEVEL": "warning"}
    env.update(THREADFOLD_PROJECT=str(PROJECTS / "varied"), THREADFOLD_RUNNER="procrastinate")
    with Process("worker", env=env), Server(env=env) as server:
        yield server.url
