"""A server on a PostgreSQL that is read-only, hangs, or loses its connections."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import psycopg
import pytest

from tests.support.api import eventually
from tests.support.graphs import T, put
from tests.support.relay import Relay
from tests.support.server import THREADFOLD, Server
from threadfold import RemoteSaver
from threadfold.errors import Unavailable

CUT_CONNECTIONS = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = 'faulty'"
WAITING = "SELECT pid FROM pg_stat_activity WHERE datname = 'faulty' AND wait_event_type = 'Lock'"


def new_token(env):
    return subprocess.check_output([*THREADFOLD, "token", "ada", "--create"], env=env, text=True).strip()


@pytest.fixture(scope="module")
def site(own_postgres):
    url = own_postgres.create("faulty")
    with Relay(own_postgres.port) as relay:
        env = {**os.environ, "DATABASE_URL": url.replace(f":{own_postgres.port}", f":{relay.port}")}
        token = new_token(env)
        with Server(env=env) as server, server.client(token) as client:
            yield SimpleNamespace(
                database_url=url,
                relay=relay,
                client=client,
                saver=RemoteSaver(server.url, token, retries=0),
                health=lambda: httpx.get(f"{server.url}/healthz", timeout=60),
            )


def administer(site, statement):
    with psycopg.connect(site.database_url, dbname="postgres", autocommit=True) as admin:
        return admin.execute(statement).rowcount


def block_requests(site, threads, count):
    """Start requests that wait for a lock, until the connection that is returned is closed."""
    blocker = psycopg.connect(site.database_url)
    blocker.execute("LOCK TABLE workflows_workflow")
    requests = [threads.submit(site.client.get, "workflows/") for _ in range(count)]
    eventually(lambda: administer(site, WAITING) >= count)
    return blocker, requests


def test_while_it_is_read_only_writes_and_the_health_check_get_503(site):
    assert site.client.get("workflows/").status_code == 200
    administer(site, "ALTER DATABASE faulty SET default_transaction_read_only = on")
    administer(site, CUT_CONNECTIONS)
    try:
        for refusal in (site.client.post("workflows/", json={}), site.health()):
            assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
            assert "read-only" in refusal.json()["detail"]
        with pytest.raises(Unavailable, match="read-only"):
            put(site.saver, T, {"a": 1})
        assert site.client.get("workflows/").status_code == 200
    finally:
        administer(site, "ALTER DATABASE faulty RESET default_transaction_read_only")
    time.sleep(2)  # the server keeps a read-only connection for a second
    assert site.client.post("workflows/", json={}).status_code == 201
    assert site.health().status_code == 200


@pytest.mark.parametrize("cut", ["by the database", "silently"])
def test_the_next_request_is_served_after_idle_connections_are_cut(site, cut):
    with ThreadPoolExecutor(8) as threads:
        blocker, _ = block_requests(site, threads, 8)  # which makes the pool grow
        blocker.close()
    if cut == "silently":
        site.relay.forget_connections()
    else:
        assert administer(site, CUT_CONNECTIONS) >= 8
    assert [site.client.post("workflows/", json={}).status_code for _ in range(10)] == [201] * 10


def test_a_slow_query_is_waited_for(site):
    with ThreadPoolExecutor(1) as threads:
        blocker, [request] = block_requests(site, threads, 1)
        time.sleep(3)  # long enough for the server to check on the database
        blocker.close()
    assert request.result().status_code == 200


def test_while_it_hangs_every_request_gets_503_in_about_ten_seconds(site):
    with ThreadPoolExecutor(4) as threads:
        blocker, [under_way] = block_requests(site, threads, 1)
        site.relay.flowing.clear()
        try:
            deadline = time.monotonic() + 15
            requests = [under_way, threads.submit(site.health), threads.submit(site.client.get, "workflows/")]
            saving = threads.submit(put, site.saver, T, {"a": 1})
            assert [each.result(deadline - time.monotonic()).status_code for each in requests] == [503] * 3
            assert isinstance(saving.exception(deadline - time.monotonic()), Unavailable)
        finally:
            site.relay.flowing.set()
            blocker.close()
    assert site.health().status_code == site.client.get("workflows/").status_code == 200


def test_a_pool_of_one_connection_is_enough(own_postgres):
    env = {**os.environ, "DATABASE_URL": own_postgres.create("frugal"), "THREADFOLD_POOL_SIZE": "1"}
    token = new_token(env)
    with Server(env=env) as server, server.client(token) as client:

        def converse(number):
            path = f"workflows/{client.post('workflows/', json={}).json()['id']}/"
            with client.stream("GET", f"{path}events/"):
                for _ in range(2):
                    client.post(f"{path}messages/?wait=true", json={"content": f"Say {number}"})
            return [each["content"] for each in client.get(f"{path}messages/").json()["results"]]

        with ThreadPoolExecutor(3) as threads:
            assert list(threads.map(converse, "123")) == [[f"Say {n}", n] * 2 for n in "123"]
        saver = RemoteSaver(server.url, token, retries=0)
        assert saver.get(put(saver, T, {"a": 1}))["channel_values"] == {"a": 1}
