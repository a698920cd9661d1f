import random

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from checkpoints.store import quota
from tests.support import pausing
from tests.support.api import Api, command, eventually, said
from tests.support.gates import open_gates
from tests.support.graphs import T, at, put
from threadfold.errors import TooLarge

QUOTA = 100_000


@pytest.fixture(autouse=True)
def with_quota(settings, monkeypatch):
    settings.THREADFOLD_QUOTA_BYTES = QUOTA
    monkeypatch.setattr(quota, "_usages", {})
    monkeypatch.setattr(quota, "_SECONDS_WHEN_FULL", 60)


def fill(saver, step=20_000):
    """Write until the quota refuses, and give the last config."""
    config, rng = T, random.Random(1)
    for _ in range(QUOTA // step + 2):
        try:
            config = put(saver, config, {"noise": rng.randbytes(step)})
        except TooLarge:
            return config
    pytest.fail("nothing was refused")


def sums(queries):
    return [each["sql"] for each in queries if "SUM(" in (each["sql"] or "")]  # raw ones have no text


def test_past_the_quota_writes_are_refused_and_reads_work(api, new_saver):
    saver = new_saver()
    last = fill(saver)
    stored = quota.stored_by(api.user.pk)
    assert QUOTA <= stored < QUOTA + 25_000
    with pytest.raises(TooLarge, match="its quota is 100,000"):
        saver.put_writes(last, [("a", 1)], "task")
    with pytest.raises(TooLarge, match="quota"):
        put(saver, last, {"large": random.Random(2).randbytes(3_000_000)})
    with pytest.raises(TooLarge, match="quota"):
        saver.copy_thread("t", "copy")
    other = api.create()
    assert "quota" in other.put("1", None, {"messages": said("hi")}, 413)["detail"]
    assert "quota" in other.say("Say 1", 413)["detail"]
    assert quota.stored_by(api.user.pk) == stored
    assert saver.get_tuple(T).config == last
    assert api.thread().get("checkpoints/")["results"]


def test_another_owner_is_not_held_up(saver, django_user_model):
    fill(saver)
    Api(django_user_model.objects.create_user("bob")).create().put("1", None, {"messages": said("hi")}, 201)


@pytest.mark.parametrize("how", ["delete", "prune"])
def test_removing_works_past_the_quota_and_makes_room_at_once(saver, how):
    fill(saver)
    saver.delete_thread("t") if how == "delete" else saver.prune(["t"])
    assert saver.get_tuple(put(saver, at(None, "new"), {"a": 1}))


def test_a_refused_copy_does_not_hold_up_the_writes_that_fit(api, saver):
    config, rng = T, random.Random(1)
    for _ in range(7):
        config = put(saver, config, {"noise": rng.randbytes(10_000)})
    with pytest.raises(TooLarge, match="quota"):
        saver.copy_thread("t", "copy")
    assert quota.stored_by(api.user.pk) < QUOTA
    assert saver.get_tuple(put(saver, config, {"a": 1}))


def test_a_tool_s_result_is_kept_when_the_quota_is_reached_during_its_call(api, saver, settings):
    settings.THREADFOLD_AGENTS = "flat=tests.support.gated:flat"
    thread = api.create(agent="flat")
    with open_gates() as gates:
        gates.close("pay")
        run = f"runs/{thread.post('messages/', {'content': 'Pay'}, 202)['run_id']}/"
        gates.wait_for("pay")
        fill(saver)
        gates.open("pay")
        eventually(lambda: thread.get(run)["status"] == "failed")
        assert "quota" in thread.get(run)["error"]
        saver.delete_thread("t")
        assert thread.post(f"{run}retry/", status=200, wait="true")["status"] == "succeeded"
        assert gates.visits == ["decide", "pay", "reply"]


def test_converting_works_past_the_quota(api, saver):
    fill(saver)
    before = quota.stored_by(api.user.pk)
    command("convert", "--to", "legacy")
    assert quota.stored_by(api.user.pk) > before


def test_another_process_s_deletion_is_noticed(api, saver, monkeypatch):
    monkeypatch.setattr(quota, "_SECONDS_WHEN_FULL", 0)
    fill(saver)
    with monkeypatch.context() as patch:
        patch.setattr(quota, "_usages", {})
        saver.delete_thread("t")
    assert saver.get_tuple(put(saver, T, {"a": 1}))


@pytest.mark.parametrize(("limit", "measures"), [(0, 0), (QUOTA, 1)])
def test_rows_are_seldom_summed_and_never_without_a_quota(saver, settings, limit, measures):
    settings.THREADFOLD_QUOTA_BYTES = limit
    with CaptureQueriesContext(connection) as one_measure:
        quota.stored_by(0)
    with CaptureQueriesContext(connection) as queries:
        config = T
        for n in range(30):
            config = put(saver, config, {"n": n})
            saver.put_writes(config, [("n", n)], "task")
    assert len(queries) > 30
    assert len(sums(queries)) == measures * len(sums(one_measure))


def test_past_the_quota_no_approved_tool_starts_whose_step_could_not_be_stored(api, saver, settings):
    thread = pausing.host(settings, api, "approving")
    thread.say(pausing.call("send", to="ann"))
    fill(saver)
    assert thread.say(status=413, resume={"decisions": [{"type": "approve"}]})["code"] == "too_large"
    assert pausing.done == []
