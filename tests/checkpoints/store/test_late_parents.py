"""Checkpoints that came before their parents keep their states through a removal and a copy."""

import pytest

from tests.support.api import command, replace


@pytest.mark.parametrize("order", ["51234", "54321", "15234", "35124"])
def test_a_removal_keeps_every_other_state_whatever_the_order_of_arrival(api, saver, order):
    thread = api.create(thread_id="t")
    states = {str(n): {"growing": list(range(n)), "constant": "c"} for n in range(1, 6)}
    for name in order:
        parent = None if name == "1" else str(int(name) - 1)
        thread.put(name, parent, states[name], metadata={"run_id": name})
    saver.delete_for_runs(["1", "3"])
    assert [thread.values(name) for name in "245"] == [states[name] for name in "245"]
    command("verify")


def test_a_null_membership_gains_no_channel_from_a_late_ancestor(api, saver):
    thread = api.create(thread_id="t")
    thread.put("1", None, {"x": 1, "deleted": 1})
    thread.put_blobs("3", "2", [replace("x", 3)], None, checkpoint={"channel_values": {"x": 3}})
    thread.put("2", "1", {"x": 2}, metadata={"run_id": "gone"})
    saver.copy_thread("t", "copy")
    saver.delete_for_runs(["gone"])
    for each in (thread, api.thread("copy")):
        assert each.values("3") == {"x": 3}
        each.put_blobs("4", "3", [replace("x", 4)], None)
        assert each.values("4") == {"x": 4}
