"""A run is taken over while its old thread lives on, as that of a frozen process does."""

import itertools
import threading
from datetime import timedelta
from unittest.mock import Mock

import pytest
from django.utils import timezone

from chat.engine import dispatch, lease, restart, saver
from chat.models import Run
from checkpoints.models import CheckpointHeader, CheckpointWrite
from tests.support.api import command, eventually
from tests.support.gates import open_gates
from threadfold.errors import Unavailable

APPROVE = {"decisions": [{"type": "approve"}]}


@pytest.fixture
def gates(user):
    with open_gates() as gates:
        yield gates


@pytest.fixture
def thread_of(api, settings, gates):
    def create(agent):
        settings.THREADFOLD_AGENTS = f"{agent}=tests.support.gated:{agent}"
        return api.create(agent=agent)

    return create


def send_and_hold(thread, gates, place, **body):
    gates.close(place)
    run_id = thread.post("messages/", body or {"content": "Pay"}, 202)["run_id"]
    gates.wait_for(place)
    return run_id


def lose_lease():
    restart.take_over(Run.objects.get(status="running"))
    dispatch.sweep()


def ended(thread, run_id):
    eventually(lambda: thread.get(f"runs/{run_id}/")["status"] not in ("queued", "running"))
    return thread.get(f"runs/{run_id}/")


def no_thread_runs():
    return dispatch.THREAD_NAME not in [each.name for each in threading.enumerate()]


@pytest.mark.parametrize(
    ("agent", "place"), [("flat", "decide"), ("nested", "reply"), ("by_hand", "reply"), ("deep", "reply")]
)
def test_a_run_goes_on_from_its_last_checkpoint(thread_of, gates, agent, place):
    thread = thread_of(agent)
    run_id = send_and_hold(thread, gates, place)
    lose_lease()
    assert ended(thread, run_id)["status"] == "succeeded"
    assert sorted(gates.visits) == sorted(["decide", "pay", "reply", place])
    assert (thread.texts(), thread.status) == (["Pay", "", "Paid", "Done"], "idle")
    assert len(thread.get("tree/")["nodes"]) == 4
    assert "All can be read" in command("verify")


@pytest.mark.parametrize("agent", ["nested", "by_hand", "deep"])
def test_a_run_with_a_tool_in_flight_fails_and_says_so(thread_of, gates, agent):
    thread = thread_of(agent)
    run_id = send_and_hold(thread, gates, "pay")
    lose_lease()
    run = ended(thread, run_id)
    assert (run["status"], thread.status) == ("failed", "failed")
    assert f"during {'tools' if agent == 'by_hand' else 'pay'}" in run["error"]
    assert gates.visits == ["decide", "pay"]
    assert thread.post(f"runs/{run_id}/retry/", status=200, wait="true")["status"] == "succeeded"
    assert thread.texts() == ["Pay", "", "Paid", "Done"]


def test_the_old_process_can_neither_write_nor_call_a_tool_nor_end_the_run(thread_of, gates, monkeypatch):
    monkeypatch.setattr(lease, "is_held", lambda run: True)  # it has not noticed
    monkeypatch.setattr(lease, "renew", lambda run: True)
    thread = thread_of("flat")
    run_id = send_and_hold(thread, gates, "decide")
    [old] = [each for each in threading.enumerate() if each.name == dispatch.THREAD_NAME]
    gates.close("reply")
    lose_lease()
    gates.wait_for("reply")
    stored = thread.get("checkpoints/")
    gates.open("decide")
    old.join(30)
    assert thread.get("checkpoints/") == stored
    assert thread.get(f"runs/{run_id}/")["status"] == "running"
    gates.open("reply")
    assert ended(thread, run_id)["status"] == "succeeded"
    assert gates.visits.count("pay") == 1


def test_a_finished_parallel_branch_is_not_run_again(thread_of, gates):
    thread = thread_of("parallel")
    run_id = send_and_hold(thread, gates, "slow")
    eventually(
        lambda: "reply" in gates.visits and CheckpointWrite.objects.filter(lineage=0, channel="messages")
    )
    lose_lease()
    assert ended(thread, run_id)["status"] == "succeeded"
    assert sorted(gates.visits) == ["decide", "pay", "reply", "slow", "slow"]


@pytest.mark.parametrize("agent", ["approving", "nested_approving"])
@pytest.mark.parametrize(("place", "status"), [("pay", "failed"), ("reply", "succeeded")])
def test_an_approved_tool_runs_once(thread_of, gates, agent, place, status):
    thread = thread_of(agent)
    thread.say("Pay")
    run_id = send_and_hold(thread, gates, place, resume=APPROVE)
    lose_lease()
    assert ended(thread, run_id)["status"] == status
    assert gates.visits.count("pay") == 1


def test_an_answer_that_a_node_was_acting_on_is_not_given_again(thread_of, gates):
    thread = thread_of("asking")
    thread.say("Pay")
    run_id = send_and_hold(thread, gates, "pay", resume="yes")
    lose_lease()
    assert "during ask" in ended(thread, run_id)["error"]
    assert gates.visits == ["pay"]


@pytest.mark.parametrize(
    ("agent", "place"), [("breaking", "decide"), ("breaking_after", "decide"), ("nested_breaking", "slow")]
)
def test_a_restart_stops_at_a_breakpoint_ahead(thread_of, gates, agent, place):
    thread = thread_of(agent)
    run_id = send_and_hold(thread, gates, place)
    lose_lease()
    assert (ended(thread, run_id)["status"], thread.status) == ("succeeded", "input_required")
    assert "pay" not in gates.visits


def test_a_restart_goes_on_past_the_breakpoint_that_a_person_passed(thread_of, gates):
    thread = thread_of("reviewed")
    thread.say("Pay")
    run_id = send_and_hold(thread, gates, "review", **{"continue": True})
    lose_lease()
    assert ended(thread, run_id)["status"] == "succeeded"
    assert thread.texts() == ["Pay", "", "Paid", "Done"]


def test_a_restart_runs_a_task_again_and_leaves_the_subgraph_beside_it_at_its_breakpoint(thread_of, gates):
    thread = thread_of("parallel_breaking")
    run_id = send_and_hold(thread, gates, "slow")
    eventually(lambda: CheckpointHeader.objects.exclude(lineage=0).count() == 3)
    eventually(lambda: CheckpointWrite.objects.exclude(lineage=0).filter(channel="messages").count() == 2)
    lose_lease()
    assert (ended(thread, run_id)["status"], thread.status) == ("succeeded", "input_required")
    assert sorted(gates.visits) == ["decide", "slow", "slow"]


def test_restarts_are_bounded(thread_of, gates, settings):
    settings.THREADFOLD_RUN_RESTARTS = 1
    thread = thread_of("flat")
    run_id = send_and_hold(thread, gates, "decide")
    gates.close("reply")
    lose_lease()
    gates.wait_for("reply")
    lose_lease()
    assert "2 times" in ended(thread, run_id)["error"]


def test_a_run_that_lost_the_database_goes_on(thread_of, gates, monkeypatch):
    thread = thread_of("flat")
    run_id = send_and_hold(thread, gates, "reply")
    with monkeypatch.context() as patch:
        patch.setattr(saver, "write", Mock(side_effect=Unavailable("The database is away.")))
        gates.open("reply")
        eventually(no_thread_runs)
    lose_lease()
    assert ended(thread, run_id)["status"] == "succeeded"


@pytest.mark.slow
def test_at_whichever_write_a_run_is_cut_off_an_approved_tool_runs_at_most_once(
    thread_of, gates, monkeypatch
):
    def failing_from(number, write, calls):
        def failing(*args, **options):
            if next(calls) >= number:
                raise Unavailable("The database is away.")
            return write(*args, **options)

        return failing

    endings = []
    for number in itertools.count():
        thread, calls, paid_before = (
            thread_of("nested_approving"),
            itertools.count(),
            gates.visits.count("pay"),
        )
        thread.say("Pay")
        eventually(no_thread_runs)
        with monkeypatch.context() as patch:
            for name in ("write", "write_pending"):
                patch.setattr(saver, name, failing_from(number, getattr(saver, name), calls))
            run_id = thread.post("messages/", {"resume": APPROVE}, 202)["run_id"]
            eventually(no_thread_runs)
        if not Run.objects.get(pk=run_id).active:
            break
        lose_lease()
        error = ended(thread, run_id)["error"]
        endings.append(error)
        if error and "during pay" in error:
            assert gates.visits.count("pay") - paid_before <= 1
            continue
        if error:
            thread.post(f"runs/{run_id}/retry/", status=200, wait="true")
        assert (gates.visits.count("pay") - paid_before, thread.texts()) == (1, ["Pay", "", "Paid", "Done"])
    assert 0 < endings.count(None) < len(endings)


@pytest.mark.parametrize("status", ["queued", "running"])
def test_the_janitor_starts_a_lost_run_once_its_lease_is_over(api, monkeypatch, status):
    thread = api.create()
    with monkeypatch.context() as patch:
        patch.setattr(dispatch, "dispatch", lambda run_id: None)
        run_id = thread.post("messages/", {"content": "Say 1"}, 202)["run_id"]
    Run.objects.update(status=status)
    dispatch.sweep()
    assert no_thread_runs()
    assert Run.objects.get().status == status
    Run.objects.update(heartbeat_at=timezone.now() - timedelta(minutes=1))
    dispatch.sweep()
    assert ended(thread, run_id)["status"] == "succeeded"
    assert thread.texts() == ["Say 1", "1"]


def test_the_janitor_leaves_a_run_that_its_own_process_is_working_on(thread_of, gates, monkeypatch):
    monkeypatch.setattr(lease, "renew", lambda run: True)  # as if a long write kept it waiting
    thread = thread_of("flat")
    run_id = send_and_hold(thread, gates, "pay")
    Run.objects.update(heartbeat_at=timezone.now() - timedelta(minutes=1))
    dispatch.sweep()
    gates.open("pay")
    assert ended(thread, run_id)["status"] == "succeeded"


def test_a_stopping_process_leaves_a_new_run_queued(api, monkeypatch):
    monkeypatch.setattr(lease.stopping, "is_set", lambda: True)
    api.create().post("messages/", {"content": "Say 1"}, 202)
    eventually(no_thread_runs)
    assert Run.objects.get().status == "queued"
