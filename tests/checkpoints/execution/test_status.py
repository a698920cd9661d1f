"""The rule for task states and the status, as a table."""

import pytest

from checkpoints.execution.status import RunOutcome, progress
from checkpoints.execution.tasks import Task

ASKED = [{"id": "i", "value": "?"}]
TASKS = {
    "due": {},
    "finished": {"finished": True},
    "asking": {"interrupts": ASKED},
    "answered": {"interrupts": ASKED, "finished": True},
    "broken": {"error": "no"},
    "mended": {"error": "no", "finished": True},
    "handled": {"error": "no", "handled": True},
    "caught": {"error": "no", "is_function": True},
    "asked and broke": {"interrupts": ASKED, "error": "no"},
}


@pytest.mark.parametrize(
    ("tasks", "last_run", "states", "status"),
    [
        ([], None, [], "idle"),
        (["due"], None, ["due"], "idle"),
        (["due"], "paused", ["due"], "input_required"),
        (["due"], "stopped", ["due"], "idle"),
        (["due"], "failed", ["due"], "failed"),
        (["due", "finished"], "active", ["due", "finished"], "running"),
        (["asking", "finished"], None, ["waiting", "finished"], "input_required"),
        (["asking"], "stopped", ["waiting"], "input_required"),
        (["answered"], None, ["finished"], "idle"),
        (["broken", "asking"], None, ["failed", "waiting"], "failed"),
        (["broken"], "active", ["due"], "running"),
        (["broken"], "paused", ["due"], "input_required"),
        (["broken"], "stopped", ["failed"], "idle"),
        (["mended"], None, ["finished"], "idle"),
        (["handled"], None, ["due"], "idle"),
        (["caught"], None, ["due"], "idle"),
        (["asked and broke"], "failed", ["waiting"], "failed"),
    ],
)
def test_states_and_status(tasks, last_run, states, status):
    found = progress([Task(name, name, **TASKS[name]) for name in tasks], last_run and RunOutcome(last_run))
    assert (list(found.states.values()), found.status) == (states, status)


def test_a_settled_interrupt_no_longer_waits():
    assert progress([Task("a", "a", interrupts=ASKED)], settled={"i"}) == ({"a": "due"}, "idle")


def test_a_finished_handler_finishes_the_task_that_failed():
    tasks = [Task("a", "a", **TASKS["handled"]), Task("h", "handler", handles="a", finished=True)]
    assert progress(tasks) == ({"a": "finished", "h": "finished"}, "idle")


def test_an_open_clarification_question_waits_for_input():
    assert progress([], RunOutcome.FINISHED, question_is_open=True).status == "input_required"
