"""The last release fills a database, and this code takes it over.

Give `--transcripts=FILE`, as often as you like, to fill it with real conversations.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from django.db import connection

from tests.support.api import said, texts
from tests.support.server import THREADFOLD, Server

RELEASE = "3838c37"
AGENT = """
from pathlib import Path
from langgraph.graph import START, MessagesState, StateGraph

here = Path(__file__).parent

def pay(state):
    with open(here / "payments", "a") as payments:
        print("paid", file=payments)
    return {"messages": [("ai", "Paid")]}

def mail(state):
    return {"messages": [("ai", (here / "receipt").read_text())]}

graph = StateGraph(MessagesState).add_sequence([pay, mail]).add_edge(START, "pay")
"""


@pytest.fixture
def released(tmp_path):
    """The command line of the release."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a clone that has the commit {RELEASE}")
    (tmp_path / "release").mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=tmp_path / "release", check=True)
    return [sys.executable, str(tmp_path / "release" / "manage.py")]


@pytest.fixture
def transcripts(request, tmp_path):
    sample = tmp_path / "sample.jsonl"
    sample.write_text(json.dumps({"id": "sample", "messages": said("Which plan?", "The cheaper one.")}))
    return request.config.getoption("transcripts") or [sample]


def call(client, path, body=None, **query):
    response = client.request("GET" if body is None else "POST", path, json=body, params=query or None)
    assert response.is_success, response.text
    return response.json()


def every(client, path, **query):
    page = call(client, path, **query)
    return page["results"] + (every(client, page["next"]) if page["next"] else [])


def everything(owner, reader):
    found = {"shares": every(owner, "shares/"), "shared": every(reader, "workflows/", shared="true")}
    for workflow in every(owner, "workflows/"):
        path = f"workflows/{workflow['id']}/"
        tree = call(owner, f"{path}tree/")
        heads = {node["fork_thread_ts"] for node in tree["nodes"]}
        found[workflow["thread_id"]] = {
            "workflow": workflow,
            "tree": tree,
            "branches": {head: call(owner, f"{path}messages/", head=head, page_size=1000) for head in heads},
            "checkpoints": every(owner, f"{path}checkpoints/"),
            "trace": call(owner, f"{path}trace/"),
            "export": call(owner, f"{path}export/"),
        }
    return found


def differences(before, after, path=""):
    """A later release may add fields, and may change nothing else."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key, value in before.items():
            yield from differences(value, after.get(key, "<missing>"), f"{path}/{key}")
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for number, pair in enumerate(zip(before, after, strict=True)):
            yield from differences(*pair, f"{path}/{number}")
    elif before != after:
        yield f"{path}: {before!r:.200} became {after!r:.200}"


@pytest.mark.slow
@pytest.mark.postgres
def test_nothing_differs_after_an_upgrade_and_both_runs_go_on(request, released, transcripts, tmp_path):
    (tmp_path / "paying.py").write_text(AGENT)
    on_postgres = connection.vendor == "postgresql"
    new = {
        **os.environ,
        "DATABASE_URL": request.getfixturevalue("own_postgres").create("upgraded") if on_postgres else "",
        "PYTHONPATH": f"{tmp_path}:{Path(__file__).parents[2] / 'client'}",
        "THREADFOLD_AGENTS": "paying=paying:graph",
        "THREADFOLD_HOME": str(tmp_path / "home"),
        "THREADFOLD_LOG_LEVEL": "warning",
    }
    old = {**new, "PYTHONPATH": f"{tmp_path}:{tmp_path / 'release' / 'client'}"}

    def run(program, env, *arguments):
        return subprocess.check_output([*program, *map(str, arguments)], env=env, text=True).strip()

    tokens = [run(released, old, "token", name, "--create") for name in ("ada", "bob")]
    print(run(released, old, "import_transcripts", "--user", "ada", *transcripts))
    with Server(env=old, program=released) as server:
        owner, reader = map(server.client, tokens)
        ids = [call(owner, "workflows/", {"agent": agent})["id"] for agent in ("notes", "paying")]
        paused, failed = (f"workflows/{each}/" for each in ids)
        call(owner, f"{paused}messages/", {"content": "Note: buy tea"}, wait="true")
        run_id = call(owner, f"{failed}messages/", {"content": "Pay"}, wait="true")["run_id"]
        assert [call(owner, path)["status"] for path in (paused, failed)] == ["input_required", "failed"]
        call(owner, "shares/", {"workflow": ids[0], "user": "bob"})
        before, failure = everything(owner, reader), call(owner, f"{failed}runs/{run_id}/")
    print(f"Comparing {len(before) - 2} workflows.")

    with Server(env=new) as server:
        owner, reader = map(server.client, tokens)
        after = everything(owner, reader)
        assert after.keys() == before.keys()
        assert list(differences(before, after)) == []
        assert list(differences(failure, call(owner, f"{failed}runs/{run_id}/"))) == []
        assert "Packed 0 " not in run(THREADFOLD, new, "pack", "--idle-for", 0)
        assert list(differences(before, everything(owner, reader))) == []

        approval = {"resume": {"decisions": [{"type": "approve"}]}}
        assert call(owner, f"{paused}messages/", approval, wait="true")["status"] == "succeeded"
        assert call(reader, paused)["status"] == "idle"
        (tmp_path / "receipt").write_text("Mailed")
        assert call(owner, f"{failed}runs/{run_id}/retry/", {}, wait="true")["status"] == "succeeded"
        assert texts(every(owner, f"{failed}messages/")) == ["Pay", "Paid", "Mailed"]
    assert (tmp_path / "payments").read_text() == "paid\n"
    assert "All can be read" in run(THREADFOLD, new, "verify")
