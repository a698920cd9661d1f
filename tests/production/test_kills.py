"""`kill -9` of a server and of commands, while clients keep every part of them at work.

The long form takes `--kills=N`. It runs in rounds on new databases, which `--numprocesses` can share out.
"""

import logging
import random
import time
from contextlib import ExitStack

import httpx
import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from chat.models import Run
from checkpoints.savers import DjangoSaver
from tests.production.writers import (
    Appender,
    BranchDeleter,
    HostedAgent,
    HostedPayer,
    Importer,
    RemoteAgent,
    Revisitor,
    SdkPayer,
    WorkflowDeleter,
    progress,
    writing,
)
from tests.support.api import command, eventually
from tests.support.forked import Forked, repeat, serve
from tests.support.postgres import free_port
from workflows.models import Workflow

KILLS_PER_ROUND = 25


def pytest_generate_tests(metafunc):
    rounds = range(1, metafunc.config.getoption("kills") // KILLS_PER_ROUND + 1)
    long_form = [pytest.param(seed, KILLS_PER_ROUND, marks=pytest.mark.soak) for seed in rounds]
    metafunc.parametrize(("seed", "kills"), [(0, 4), *long_form])


class Victims:
    """A server and, in turn, a process that packs and unpacks, one that exports, or no other."""

    def __init__(self, env, folder, export):
        self.env, self.folder, self.port, self.export = env, folder, free_port(), export
        self.url = f"http://127.0.0.1:{self.port}"
        self.processes, self.kills, self.kills_with_archives = [], 0, 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self._kill_all()

    def start(self):
        self.processes = [server := Forked(self.env, serve, self.port)]
        packing = [("pack", "--idle-for=0"), ("unpack",)]
        in_turn = (packing, [self.export], [])
        if commands := in_turn[self.kills % 3]:
            marker = self.folder / f"started-{self.kills}"
            self.processes.append(Forked(self.env, repeat, commands, marker))
            eventually(marker.exists, 120)
        server.wait_until_serving(self.url)

    def kill(self):
        self._kill_all()
        self.kills += 1
        self.kills_with_archives += Workflow.objects.filter(packed=True).exists()

    def _kill_all(self):
        with ExitStack() as stack:
            while self.processes:
                stack.callback(self.processes.pop().kill)


@pytest.mark.postgres
def test_kill_9_loses_nothing_that_was_acknowledged_and_runs_no_tool_twice(
    api, env, tmp_path, monkeypatch, seed, kills
):
    monkeypatch.setattr("threadfold.http._LONGEST_BACKOFF", 0)
    monkeypatch.setattr(logging.getLogger("urllib3.connectionpool"), "disabled", True)
    rng, ledger = random.Random(seed), tmp_path / "ledger"
    ledger.touch()
    env = {
        **env,
        "LEDGER": str(ledger),
        "THREADFOLD_AGENTS": ",".join(f"{n}=tests.production.agents:{n}" for n in ("nested_echo", "paying")),
        "THREADFOLD_PACK_AFTER_DAYS": "0.000001",
        "THREADFOLD_RUN_LEASE_SECONDS": "1.5",
        "THREADFOLD_RUN_RESTARTS": str(kills),
        "THREADFOLD_TURNS_PER_MINUTE": "100000",
    }
    exported = tmp_path / "exported.db"
    export = ("export_langgraph", f"sqlite:///{exported}", f"--user={api.user}")
    headers = {"Authorization": f"Bearer {api.token}"}
    with (
        Victims(env, tmp_path, export) as victims,
        httpx.Client(base_url=f"{victims.url}/api/v1/", headers=headers, timeout=120) as client,
    ):
        remote = RemoteAgent(client, "remote", victims.url, api.token)
        payers = [HostedPayer(client, "payer", ledger), SdkPayer(client, "sdk", ledger)]
        writers = [
            Appender(client, api.create().id, "appended"),
            remote,
            HostedAgent(client, "hosted"),
            *payers,
            Importer(client, "imported", api.user),
            BranchDeleter(client, "pruned"),
            WorkflowDeleter(client, "deleted"),
            Revisitor(client, "revisited"),
        ]
        with writing(writers):
            progress(writers)
            for number in range(kills):
                time.sleep(rng.random() / 2)
                if number % 2:  # on a busy machine, chance alone would seldom find a run in flight
                    eventually(Run.objects.filter(status="running").exists, 120)
                victims.kill()
                victims.start()
                progress([writers[number % len(writers)]])
            progress(writers)
        for writer in writers:
            assert writer.refusals <= {"no answer"}
            writer.check()
    restarted, failed = (
        Run.objects.filter(**which).count() for which in ({"restarts__gt": 0}, {"status": "failed"})
    )
    print("Acknowledged:", {writer.name: len(writer.acknowledged) for writer in writers})
    print(f"After a kill, {restarted} runs went on and {failed} failed because a tool may have run.")
    assert victims.kills_with_archives
    assert writers[0].refusals
    assert restarted >= kills // 10
    assert "All can be read" in command("verify")
    assert_the_export_can_be_finished(export, exported, api.user)


def assert_the_export_can_be_finished(export, path, owner):
    """It holds what has been deleted since, too."""
    command(*export)
    with SqliteSaver.from_conn_string(str(path)) as saver:
        for workflow in Workflow.objects.all():
            config = {"configurable": {"thread_id": workflow.thread_id}}
            ours = {each.checkpoint["id"] for each in DjangoSaver(owner).list(config)}
            assert ours <= {each.checkpoint["id"] for each in saver.list(config)}
