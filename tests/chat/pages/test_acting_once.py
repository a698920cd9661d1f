"""What the chat says and asks before anything is done a second time, and what it keeps when it refuses."""

import pytest
from langchain_core.messages import AIMessage, ToolMessage

from chat.models import Run
from tests.support.pausing import act, call, chain, done, faults


def opened(visitor, thread, said):
    return visitor.open(f"/{thread.path}").press("Send", content=said)


def test_try_again_names_the_call_that_it_repeats_and_a_finished_result_shows(host, visitor):
    thread = host("tools")
    faults.append("bob")
    thread.say(f"{call('send', to='ann')}\n{call('send', to='bob')}", config={"max_concurrency": 1})
    text = visitor.open(f"/{thread.path}").text
    assert "send did ann" in text
    assert 'may already have taken effect: send { "to": "bob" } Try again' in text
    visitor.press("Try again")
    assert done == ["ann", "bob"]


def test_a_copy_of_a_failed_run_shows_its_error(host, visitor, api):
    thread = host("tools")
    faults.append("bob")
    error = thread.say(call("send", to="bob"))["error"]
    visitor.client.post(f"/{thread.path}copy/", {"agent": "tools", "head": thread.get("messages/")["head"]})
    copy = next(each["id"] for each in api.get("workflows/")["results"] if each["id"] != thread.id)
    assert error in visitor.open(f"/workflows/{copy}/").text
    assert visitor.response.context["status"] == "failed"


def test_a_changed_answer_starts_from_the_decisions_and_asks_before_it_repeats_a_call(host, visitor):
    opened(visitor, host("approving"), f"{call('send', to='ann', copies=1000)}\n{call('send', to='bob')}")
    first = {"action0-decision": "edit", "action0-argument1": "10", "action1-decision": "reject"}
    text = visitor.press("Send decisions", **first, **{"action1-message": "Not him"}).text
    assert (
        'send edited { "to": "ann", "copies": 10 } Arguments, as edited{ "to": "ann", "copies": 10 }' in text
    )
    assert ("send rejected" in text, "failed" in text) == (True, False)
    assert (text.count("has run"), "1. send has run" in text) == (1, True)
    assert (first | {"action1-message": "Not him"}).items() <= visitor.form("Send decisions")[1].items()

    text = visitor.press("Send decisions", 409, **{"action1-decision": "approve"}).text
    assert 'It may already have taken effect. send { "to": "ann", "copies": 10 } Yes' in text
    assert done == ["ann x10"]
    visitor.press("Yes, do it again")
    assert sorted(done) == ["ann x10", "ann x10", "bob"]


def test_an_approval_whose_run_failed_does_not_look_unused(host, visitor):
    opened(visitor, host("per_call"), call("send", to="ann"))
    faults.append("ann")
    text = visitor.press("Approve").text
    assert "asks for approval" not in text
    assert "Your answer was used (Approved send)" in text
    assert "send may have run" in text


def test_regenerating_asks_before_it_repeats_a_tool(host_graph, visitor):
    def work(_):
        return {"messages": [ToolMessage(act("paid"), name="pay", tool_call_id="1"), AIMessage("Paid.")]}

    opened(visitor, host_graph(chain(work)), "Pay")
    assert "Do this a second time?" in visitor.press("Regenerate", 409).text
    assert done == ["paid"]
    visitor.press("Yes, do it again")
    assert done == ["paid", "paid"]


@pytest.mark.parametrize(("button", "last"), [("Send", "draft"), ("Send and continue", "saw No, do not")])
def test_only_send_and_continue_passes_a_breakpoint(host, visitor, button, last):
    opened(visitor, host("stepwise"), "Go").press(button, content="No, do not")
    assert done == ["draft", last]


def test_no_message_is_offered_between_a_call_and_its_result(host, visitor):
    assert "Send and continue" not in opened(visitor, host("before_tools"), call("send", to="ann")).text


def test_continuing_a_step_that_was_cut_short_asks_first(host, visitor):
    thread = host("stepwise")
    opened(visitor, thread, "Go")
    run = Run.objects.get()
    run.status = "cancelled"  # as if another tab had continued and stopped
    run.save()
    assert "The step “n1”" in visitor.press("Send and continue", 409, content="On").text
    visitor.press("Yes, do it again")
    assert done == ["draft", "saw On"]


@pytest.mark.parametrize(
    ("agent", "said", "button", "field", "resume"),
    [
        ("colour", "Hi", "Answer", "text", "red"),
        (
            "per_call",
            call("send", to="ann"),
            "Run with these arguments",
            "action0-argument0",
            {"type": "approve"},
        ),
    ],
)
def test_an_answer_from_a_stale_tab_is_refused_and_its_text_is_kept(
    host, visitor, agent, said, button, field, resume
):
    thread = host(agent)
    opened(visitor, thread, said)
    thread.say(resume=resume)
    text = visitor.press(button, 409, **{field: "<my words>"}).text
    assert "no longer waiting for this answer. This was not sent:<my words>" in text
    assert len(done) == 1


def test_a_message_from_a_stale_tab_says_that_it_made_a_branch(host, visitor):
    thread = host("tools")
    assert "new branch." not in opened(visitor, thread, "One").text
    thread.say("Two")
    assert "yours started a new branch" in visitor.press("Send", content="Three").text


@pytest.mark.parametrize(
    ("route", "body"), [("messages/?wait=true", {"resume": {"type": "reject"}}), ("state/", {"values": {}})]
)
def test_a_stale_tab_approves_nothing_after_an_answer_or_an_edit(host, visitor, route, body):
    thread = host("per_call")
    opened(visitor, thread, call("send", to="ann"))
    assert thread.api.client.post(f"/api/v1/{thread.path}{route}", body, "application/json").status_code < 300
    assert "no longer waiting" in visitor.press("Approve").text
    assert done == []


def test_a_stale_tab_does_not_pass_a_breakpoint_again(host, visitor):
    thread = host("before_tools")
    opened(visitor, thread, call("send", to="bob"))
    thread.say(**{"continue": True})
    visitor.press("Continue", 409)
    assert done == ["bob"]
