"""Each test ends with `verify`, and compares what is stored with what was acknowledged."""

import os
import random
import socket
import threading
import time
from contextlib import ExitStack
from itertools import count

import httpx
import psycopg
import pytest
from django.apps import apps
from django.db import connection

from chat.models import Run
from checkpoints.models import Deletion
from tests.production.writers import (
    Appender,
    progress,
    writing,
)
from tests.support.api import command, eventually, said, set_flag
from tests.support.events import listen
from tests.support.gates import open_gates
from tests.support.server import Process, Server
from workflows.flags import Flag
from workflows.models import TokenDetails


def raw_get(thread, route):
    headers = f"Host: localhost\r\nAuthorization: Bearer {thread.api.token}"
    return f"GET /api/v1/{thread.path}{route} HTTP/1.1\r\n{headers}\r\n\r\n".encode()


@pytest.fixture
def client(api, url):
    with httpx.Client(
        base_url=f"{url}/api/v1/", headers={"Authorization": f"Bearer {api.token}"}, timeout=60
    ) as client:
        yield client


def test_clients_go_on_after_postgresql_restarts(own_postgres, threadfold):
    database = {"DATABASE_URL": own_postgres.create("restarted")}
    token = threadfold("token", "ada", "--create", **database).strip()
    with Server(env={**os.environ, **database}) as server:
        client = server.client(token)
        writers = [
            Appender(client, client.post("workflows/", json={}).json()["id"], f"w{n}") for n in range(6)
        ]
        with writing(writers):
            progress(writers, 3)
            own_postgres.stop()
            try:
                refusal = client.get("workflows/")
            finally:
                own_postgres.start()
            progress(writers, 3)
        assert (refusal.status_code, refusal.json()["code"]) == (503, "unavailable")
        for writer in writers:
            assert writer.refusals <= {503}
            writer.check()
    assert "All can be read" in threadfold("verify", **database)


def test_a_worker_listens_again_after_postgresql_restarts(own_postgres, threadfold, capfd):
    database = {"DATABASE_URL": own_postgres.create("worked"), "THREADFOLD_RUNNER": "procrastinate"}
    token = threadfold("token", "ada", "--create", **database).strip()
    env = {**os.environ, **database, "THREADFOLD_AGENTS": "flat=tests.support.gated:flat"}
    env["THREADFOLD_RUN_LEASE_SECONDS"] = "3"
    log = []

    def logged(text):
        log.append(capfd.readouterr().err)
        return text in "".join(log)

    def listening():
        with psycopg.connect(database["DATABASE_URL"]) as admin:
            return admin.execute(
                "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'LISTEN%procrast%'"
            ).fetchall()

    with open_gates() as gates, Server(env=env) as server, Process("worker", env=env) as worker:
        client = server.client(token)
        path = f"workflows/{client.post('workflows/', json={'agent': 'flat'}).json()['id']}/"
        gates.close("reply")
        run_id = client.post(f"{path}messages/", json={"content": "Pay"}).json()["run_id"]
        gates.wait_for("reply")
        own_postgres.stop()
        try:
            eventually(lambda: logged("The worker has lost the database"), 90)
        finally:
            own_postgres.start()
        eventually(listening, 90)
        gates.open("reply")
        eventually(lambda: client.get(f"{path}runs/{run_id}/").json().get("status") == "succeeded", 90)
        assert (
            client.post(f"{path}messages/?wait=true", json={"content": "Pay"}).json()["status"] == "succeeded"
        )
        assert gates.visits.count("pay") == 2
        assert worker.process.poll() is None
    assert not logged("Traceback")
    assert "All can be read" in threadfold("verify", **database)


def test_many_writers_and_readers_at_once(api, client):
    shared = api.create()
    writers = [Appender(client, api.create().id if n < 16 else shared.id, f"w{n}") for n in range(20)]
    with writing(writers):
        for n in count():
            route = ("messages/", "tree/", "trace/", "checkpoints/")[n % 4]
            assert client.get(shared.path + route).status_code == 200
            if all(len(writer.acknowledged) >= 6 or writer.refusals for writer in writers):
                break
    for writer in writers:
        assert writer.refusals == set()
        writer.check()
    assert "All can be read" in command("verify")


def test_a_workflow_is_deleted_while_it_is_written_and_run(api, client, own_agents):
    thread = api.create(agent="hanging")
    thread.post("messages/", {"content": "hi"}, 202)
    eventually(lambda: Run.objects.filter(status="running").exists())
    writers = [Appender(client, thread.id, f"w{n}") for n in range(4)]
    with writing(writers):
        progress(writers, 2)
        assert client.delete(thread.path).status_code == 204
        eventually(lambda: all(writer.refusals for writer in writers))
    assert [writer.refusals for writer in writers] == [{404}] * 4
    eventually(lambda: "threadfold-run" not in [each.name for each in threading.enumerate()])
    models = [
        model
        for app in ("workflows", "checkpoints", "chat")
        for model in apps.get_app_config(app).get_models()
    ]
    # The first is the owner's, and the second holds only hashes of ids.
    assert [model for model in models if model.objects.exists()] == [TokenDetails, Deletion]
    assert "All can be read" in command("verify")


def test_200_open_streams_hold_no_thread_each_and_starve_nothing(api, client):
    watched, other = api.create(), api.create()
    threads_before = threading.active_count()
    with ExitStack() as stack:
        address = ("127.0.0.1", client.base_url.port)
        sockets = [stack.enter_context(socket.create_connection(address, 60)) for _ in range(200)]
        for each in sockets:
            each.sendall(raw_get(watched, "events/"))
        streams = [stack.enter_context(each.makefile("rb")) for each in sockets]
        assert all(any(b"idle" in line for line in stream) for stream in streams)
        eventually(lambda: threading.active_count() < threads_before + 40)  # asyncio shares up to 32
        assert (
            client.post(f"{other.path}messages/?wait=true", json={"content": "Say 1"}).json()["status"]
            == "succeeded"
        )
        watched.put("1", None, {"messages": said("for all")})
        assert all(any(b"for all" in line for line in stream) for stream in streams)
    assert other.texts() == ["Say 1", "1"]
    assert "All can be read" in command("verify")


def test_clients_that_hang_up_leave_no_connection_in_use(api, client):
    thread, rng = api.create(), random.Random(1)
    for route in ("events/", "messages/") * 30:
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as brief:
            brief.sendall(raw_get(thread, route))
            time.sleep(rng.random() / 50)
    assert client.get(thread.path).status_code == 200
    if pool := getattr(connection, "pool", None):
        connection.close()
        eventually(lambda: pool.get_stats()["pool_available"] == pool.get_stats()["pool_size"])


def test_servers_and_workers_share_one_database(api, env, provider, settings, own_postgres, url):
    settings.THREADFOLD_RUNNER = "procrastinate"
    env = {
        **env,
        "THREADFOLD_RUNNER": "procrastinate",
        "THREADFOLD_MODEL": "openai:m",
        "OPENAI_BASE_URL": provider.url,
    }
    provider.replies += [["From afar", hold := threading.Event()], ["Done"]]
    thread = api.create()
    with Server("--workers", "2", env=env) as server, Process("worker", env=env) as worker:
        client = server.client(api.token)
        with listen(server.url, api.token, thread.id) as until:
            until(status="idle")
            run_id = thread.post("messages/", {"content": "hi"}, 202)["run_id"]
            assert until(event="token")[-1]["content"] == "From afar"
            worker.kill()
            hold.set()
            worker.start()
            until(status="succeeded", run_id=run_id)
        for on in (False, True):
            set_flag(Flag.INCREMENTAL, on)
            assert client.post("workflows/", json={}).json()["incremental"] == on
    assert thread.texts() == ["hi", "Done"]
    assert "All can be read" in command("verify")
