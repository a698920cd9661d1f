"""What an operator relies on: metrics, other origins, and an orderly stop. Each uses real processes."""

import errno
import signal
import socket
import threading

import httpx
import pytest
from django.test import Client
from prometheus_client.parser import text_string_to_metric_families

from chat.models import Run
from tests.support.api import eventually, said
from tests.support.events import listen
from tests.support.gates import open_gates
from tests.support.server import Process, Server
from workflows import metrics
from workflows.db import connections

ORIGIN = "https://app.example.com"


@pytest.fixture
def gates(user):
    with open_gates() as gates:
        yield gates


def scrape(server):
    """Gives a function that sums the samples with a name and some labels."""
    response = httpx.get(f"{server.url}/metrics", headers={"Authorization": "Bearer secret"}, timeout=60)
    families = text_string_to_metric_families(response.raise_for_status().text)
    samples = [sample for family in families for sample in family.samples]
    return lambda name, **labels: sum(
        each.value
        for each in samples
        if each.name == f"threadfold_{name}" and labels.items() <= each.labels.items()
    )


def test_metrics_are_off_without_a_token_and_refuse_any_other(api, settings):
    assert Client().get("/metrics", headers={"Authorization": "Bearer "}).status_code == 404
    settings.THREADFOLD_METRICS_TOKEN = "secret"
    for header in ("", "Bearer ", "Bearer sécret", "Basic secret", f"Bearer {api.token}"):
        assert Client().get("/metrics", headers={"Authorization": header}).status_code == 401
    Run.objects.create(workflow_id=api.create().id)
    text = Client().get("/metrics", headers={"Authorization": "Bearer secret"}).text
    assert "threadfold_queue_depth 1.0" in text


def test_nothing_is_timed_without_a_token(api, settings):
    def counts():
        return [each for family in metrics.collect() for each in family.samples if "seconds" in each.name]

    before = counts()
    api.create().put("1", None, {"n": 1})
    assert counts() == before
    settings.THREADFOLD_METRICS_TOKEN = "secret"
    api.create().put("1", None, {"n": 1})
    assert counts() != before


def test_a_scrape_does_not_wait_for_a_database_that_is_away(api, settings, monkeypatch):
    settings.THREADFOLD_METRICS_TOKEN = "secret"
    api.create()
    back = threading.Event()
    monkeypatch.setattr("chat.api.metrics._SECONDS_FOR_DATABASE", 0.01)
    monkeypatch.setattr(
        "chat.api.metrics._database_metrics", lambda: back.wait(20) or pytest.fail("it waited")
    )
    text = Client().get("/metrics", headers={"Authorization": "Bearer secret"}).text
    back.set()
    assert "threadfold_database_up 0.0" in text
    assert "threadfold_requests_total{" in text


def test_metrics_add_up_the_processes_and_outlast_one(api, env, tmp_path):
    env = {**env, "THREADFOLD_METRICS_TOKEN": "secret", "THREADFOLD_HOME": str(tmp_path)}
    thread = api.create()
    with Server(env=env) as first, Server(env=env) as second:
        for n, server in enumerate([first, second, second]):
            body = {"thread_ts": f"0{n}", "checkpoint": {"channel_values": {"messages": said("hi")}}}
            assert server.client(api.token).post(f"{thread.path}checkpoints/", json=body).status_code == 201
        api.create().say("Say 1")
        with listen(second.url, api.token, thread.id) as until:
            until(status="idle")
            total = scrape(first)
            second.kill()
        assert total("requests_total", method="POST", status="201") == 3
        assert total("write_seconds_count", kind="checkpoint") == 3
        assert (total("open_streams"), total("runs", status="succeeded"), total("queue_depth")) == (1, 1, 0)
        assert total("stored_bytes") > 0
        total = scrape(first)
        assert (total("open_streams"), total("requests_total", method="POST")) == (0, 3)


def test_no_other_origin_is_let_in_by_default(api):
    assert "Access-Control-Allow-Origin" not in api.client.get(
        "/api/v1/workflows/", headers={"Origin": ORIGIN}
    )


def test_a_listed_origin_may_use_the_api_with_a_token_and_never_with_cookies(api, env):
    env = {
        **env,
        "THREADFOLD_CORS_ORIGINS": f"http://localhost:3000, {ORIGIN}/",
        "THREADFOLD_MAX_BODY_BYTES": "500",
    }
    thread = api.create()
    with Server(env=env) as server:
        client, allowed = server.client(api.token), "Access-Control-Allow-Origin"
        client.headers["Origin"] = ORIGIN
        asking = {"Origin": ORIGIN, "Access-Control-Request-Method": "GET"}
        preflight = httpx.options(f"{server.url}/api/v1/{thread.path}events/", headers=asking)
        assert {"authorization", "idempotency-key", "last-event-id", "x-api-key"} <= set(
            preflight.headers["Access-Control-Allow-Headers"].split(", ")
        )
        exposed = client.get(f"{server.url}/api/langgraph/ok").headers["Access-Control-Expose-Headers"]
        assert {"Content-Location", "Location"} <= set(exposed.split(", "))
        with client.stream("GET", f"{thread.path}events/") as events:
            responses = [
                preflight,
                events,
                client.post(f"{server.url}/api/graphql", json={"query": "{__typename}"}),
                client.get("workflows/", headers={"Authorization": "Bearer wrong"}),
                client.post("workflows/", json={"title": "x" * 500}),
            ]
        assert [each.status_code for each in responses] == [200, 200, 200, 401, 413]
        for response in responses:
            assert response.headers[allowed] == ORIGIN
            assert "Access-Control-Allow-Credentials" not in response.headers
        assert (
            allowed not in client.get("workflows/", headers={"Origin": "https://other.example.com"}).headers
        )
        assert allowed not in client.get(f"{server.url}/accounts/login/").headers


def refuses_connections(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", httpx.URL(server.url).port)) == errno.ECONNREFUSED


@pytest.mark.parametrize(("stop", "workers"), [(signal.SIGINT, "1"), (signal.SIGTERM, "2")])
def test_a_stop_closes_the_port_and_lets_a_run_finish_quietly(
    api, env, gates, settings, capfd, stop, workers
):
    if workers != "1" and not connections.is_postgres():
        pytest.skip("needs PostgreSQL")
    settings.THREADFOLD_AGENTS = "flat=tests.support.gated:flat"
    env = {**env, "THREADFOLD_AGENTS": settings.THREADFOLD_AGENTS, "THREADFOLD_STOP_SECONDS": "600"}
    thread = api.create(agent="flat")
    gates.close("pay")
    with Server("--workers", workers, env=env) as server, listen(server.url, api.token, thread.id) as until:
        run = server.client(api.token).post(f"{thread.path}messages/", json={"content": "Pay"}).json()
        gates.wait_for("pay")
        server.process.send_signal(stop)
        eventually(lambda: refuses_connections(server))
        gates.open("pay")
        if workers == "1":  # of several, the one with the stream need not be the one with the run
            assert until(status="succeeded")[-1]["run_id"] == run["run_id"]
        assert server.process.wait(60) == 0
    assert thread.texts() == ["Pay", "", "Paid", "Done"]
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("runner", ["threads", "procrastinate"])
def test_a_run_that_outlasts_the_stop_goes_on_in_the_next_process(api, env, gates, settings, runner, capfd):
    if runner == "procrastinate" and not connections.is_postgres():
        pytest.skip("needs PostgreSQL")
    settings.THREADFOLD_AGENTS, settings.THREADFOLD_RUNNER = "nested=tests.support.gated:nested", runner
    env = {
        **env,
        "THREADFOLD_AGENTS": settings.THREADFOLD_AGENTS,
        "THREADFOLD_RUNNER": runner,
        "THREADFOLD_STOP_SECONDS": "0.2",
        "THREADFOLD_RUN_LEASE_SECONDS": "600",  # so only a hand-over can start it again
    }
    thread = api.create(agent="nested")
    gates.close("reply")
    with Server(env=env) if runner == "threads" else Process("worker", env=env) as process:
        if runner == "threads":
            process.client(api.token).post(f"{thread.path}messages/", json={"content": "Pay"})
        else:
            thread.post("messages/", {"content": "Pay"}, 202)
        gates.wait_for("reply")
        process.process.terminate()
        assert process.process.wait(60) == 0
        assert Run.objects.get().status == "queued"
        process.start()
        eventually(lambda: Run.objects.get().status == "succeeded", 120)
    assert gates.visits == ["decide", "pay", "reply", "reply"]
    assert "Traceback" not in capfd.readouterr().err
