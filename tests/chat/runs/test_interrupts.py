"""Each answer reaches the interrupt that it was given for, once."""

import pytest
from django.db import connection
from langgraph.types import Command

from chat.messages.approvals import approval_in
from chat.models import Run
from checkpoints.models import CheckpointWrite
from tests.support import pausing
from tests.support.api import command, eventually
from tests.support.graphs import T, say
from tests.support.pausing import DELEGATE, call, done, faults
from workflows.db.connections import with_db_connection

APPROVE, REJECT = ({"decisions": [{"type": kind}]} for kind in ("approve", "reject"))


def edit(**args):
    return {"decisions": [{"type": "edit", "edited_action": {"name": "send", "args": args}}]}


def asked(thread, **query):
    return {str(each["value"]): each["id"] for each in thread.get("messages/", **query)["interrupts"]}


def answered(thread, **query):
    return [(each["value"], each["answer"]) for each in thread.get("messages/", **query)["answers"]]


def change(thread, number, answer, status=200):
    old = thread.get("messages/")["answers"][number]
    place = {"interrupt_id": old["interrupt_id"], "resume_checkpoint_ts": old["thread_ts"]}
    return thread.say(status=status, resume=answer, **place)


def retry(thread, run):
    return thread.post(f"runs/{run['run_id']}/retry/", status=200, wait="true")


def test_an_approval_takes_only_the_decisions_that_it_allows(host):
    thread = host("approving")
    thread.say(call("send", to="ann"))
    writes = CheckpointWrite.objects.count()
    assert list(thread.say("approve", 400)["fields"]) == ["content"]
    for answer in (
        True,
        {"type": "approve"},
        {"decisions": []},
        {"decisions": ["approve"]},
        {"decisions": [{"type": "approve"}] * 2},
        {"decisions": [{"type": "respond", "message": "not allowed here"}]},
        {"decisions": [{"type": "edit", "edited_action": {"name": "send"}}]},
        {"decisions": [{"type": "reject", "message": 5}]},
    ):
        assert list(thread.say(status=400, resume=answer)["fields"]) == ["resume"]
    assert (CheckpointWrite.objects.count(), Run.objects.count(), thread.status) == (
        writes,
        1,
        "input_required",
    )
    thread.say(resume=REJECT)
    assert (done, thread.status) == ([], "idle")
    change(thread, 0, "approve", 400)
    change(thread, 0, APPROVE)
    change(thread, 0, edit(to="bob"))
    assert done == ["ann", "bob"]


def test_approvals_of_single_calls_and_human_interrupts_are_checked_too(host):
    thread = host("per_call")
    thread.say(f"{call('send', to='ann')}\n{call('review', to='bob')}")
    for answer in (APPROVE, {"type": "respond", "message": "no"}):
        thread.say(status=400, resume=answer)
    thread.say(resume={"type": "approve"})
    for answer in ("accept", [{"type": "approve"}], [{"type": "response", "args": "no"}], [{"type": "edit"}]):
        thread.say(status=400, resume=answer)
    thread.say(resume=[{"type": "accept"}])
    change(thread, 0, {"type": "respond", "message": "no"}, 400)
    assert done == ["ann", '{"type": "accept"}']


@pytest.mark.parametrize(
    ("agent", "message", "subject"),
    [
        ("tools", call("pay", to="ann"), "ann"),
        ("nested_tools", call("pay", to="ann"), "ann"),
        ("nested_colour", "hi", "colour"),
        ("functional", "hi", "colour"),
        ("around", "hi", "colour"),
    ],
)
def test_an_answer_whose_task_failed_is_replaced(host, agent, message, subject):
    thread = host(agent)
    thread.say(message)
    before = list(done)
    faults[:] = [f"{subject}:yes", f"{subject}:maybe"]
    for answer in ("yes", "maybe"):
        assert thread.say(answer)["status"] == "failed"
        assert (len(asked(thread)), answered(thread)) == (1, [])
    assert thread.say("no")["status"] == "succeeded"
    assert done == [*before, f"{subject}:no"]
    assert [answer for _, answer in answered(thread)] == ["no"]


def test_a_call_that_failed_after_its_approval_in_a_subgraph_can_still_be_rejected(host):
    thread = host("nested_approving")
    thread.say(call("send", to="ann"))
    faults.append("ann")
    assert thread.say(resume=APPROVE)["status"] == "failed"
    assert thread.say(status=409, resume=APPROVE)["code"] == "interrupt_closed"  # it does not reopen
    assert change(thread, 0, REJECT)["status"] == "succeeded"
    assert (done, thread.status) == ([], "idle")


@pytest.mark.parametrize("agent", ["parallel", "nested_parallel", "fanned"])
def test_only_try_again_repeats_a_failed_answer(host, agent):
    thread = host(agent)
    thread.say("hi")
    faults[:] = ["a:yes", "a:yes"]
    failed = thread.say("yes", interrupt_id=asked(thread)["a"])
    assert retry(thread, failed)["status"] == "failed"
    assert thread.say(status=409, **{"continue": True})["code"] == "not_paused"
    thread.say("fine", interrupt_id=asked(thread)["b"])
    assert (list(asked(thread)), [each for each in done if each != "c"]) == (["a"], ["b:fine"])
    faults.append("a:no")
    assert retry(thread, thread.say("no"))["status"] == "succeeded"
    assert [each for each in done if each != "c"] == ["b:fine", "a:no"]
    assert sorted(answered(thread)) == [("a", "no"), ("b", "fine")]


def test_try_again_gives_a_failed_answer_to_its_own_question_only(host):
    thread = host("acts_between")
    thread.say("hi")
    faults.append("one:yes")
    retry(thread, thread.say("yes"))
    assert (list(asked(thread)), done) == (["two"], ["one:yes"])


def test_an_answer_that_failed_outside_a_turn_is_replaced(host, saver):
    thread, graph = host("approving"), pausing.approving.copy({"checkpointer": saver})
    say(graph, call("send", to="ann"))
    with pytest.raises(TypeError):
        graph.invoke(Command(resume="approve"), T)
    assert (thread.say(resume=APPROVE)["status"], done) == ("succeeded", ["ann"])


def test_try_again_sends_an_answer_whose_run_was_stopped_before_it_began(host, monkeypatch):
    thread = host("nested_twice")
    thread.say("hi")
    with monkeypatch.context() as patch:
        patch.setattr("chat.engine.dispatch.dispatch", lambda run_id: None)
        stopped = thread.post("messages/", {"content": "1"}, 202)
    assert (asked(thread), answered(thread)) == ({}, [("one", "1")])
    thread.post(f"runs/{stopped['run_id']}/cancel/", status=200)
    assert (list(asked(thread)), answered(thread)) == (["one"], [])
    retry(thread, stopped)
    assert (list(asked(thread)), done) == (["two"], [])


def test_an_approval_that_is_sent_or_retried_twice_runs_its_call_once(host, monkeypatch):
    thread = host("approving")
    thread.say(call("send", to="ann"))
    with monkeypatch.context() as patch:
        patch.setattr("chat.engine.dispatch.dispatch", lambda run_id: None)
        stopped = thread.post("messages/", {"resume": APPROVE}, 202)
    thread.post(f"runs/{stopped['run_id']}/cancel/", status=200)
    retry(thread, stopped)
    assert thread.post(f"runs/{stopped['run_id']}/retry/", status=409)["code"] == "run_superseded"
    assert change(thread, 0, APPROVE, 409)["code"] == "interrupt_closed"
    assert (done, thread.status) == (["ann"], "idle")


def test_blocks_of_text_answer_as_text_and_true_is_another_answer_than_1(host):
    thread = host("colour")
    thread.say("hi")
    thread.say([{"type": "text", "text": "no"}])
    change(thread, 0, 1)
    change(thread, 0, True)
    assert done == ["colour:no", "colour:1", "colour:True"]


def test_an_older_branch_is_answered_though_its_subgraph_remembers_a_newer_one(host):
    thread = host("remembering_tools")
    older = thread.say(call("pay", to="ann"))["head"]
    newer = thread.say(call("pay", to="bob"), replace_message_id=thread.messages()[0]["message_id"])["head"]
    thread.say("yes", resume_checkpoint_ts=older)
    thread.say("no", resume_checkpoint_ts=newer)
    assert done == ["ann:yes", "bob:no"]


@pytest.mark.parametrize("agent", ["parallel", "nested_parallel", "fanned"])
def test_interrupts_at_once_are_answered_one_by_one_or_together(host, agent):
    thread = host(agent)
    thread.say("hi")
    ids = asked(thread)
    thread.say(resume=False, interrupt_id=ids["b"])
    assert (asked(thread), answered(thread), thread.status) == (
        {"a": ids["a"]},
        [("b", False)],
        "input_required",
    )
    for closed in ({"interrupt_id": ids["b"], "resume": 1}, {"resume": dict.fromkeys(ids.values(), 1)}):
        assert thread.say(status=409, **closed)["code"] == "interrupt_closed"
    thread.say("first open")
    assert ([each for each in done if each != "c"], thread.status) == (["b:False", "a:first open"], "idle")

    done.clear()
    thread.say("again")
    ids = asked(thread)
    thread.say(resume={ids["a"]: 1, ids["b"]: {"two": 2}})
    change(thread, answered(thread).index(("b", {"two": 2})), 3)
    assert sorted(each for each in done if each != "c") == ["a:1", "b:3", "b:{'two': 2}"]
    assert done.count("c") == (agent != "fanned")
    assert answered(thread) == [("b", False), ("a", "first open"), ("a", 1), ("b", 3)]


def test_an_answer_that_was_carried_out_beside_one_that_failed_stays_answered(host, monkeypatch):
    thread = host("nested_parallel")
    thread.say("hi")
    ids, act = asked(thread), pausing.act
    results = CheckpointWrite.objects.exclude(lineage=0).filter(channel="messages")
    stored_before = results.count()

    def fail_last(what):
        if what == "b:2":
            eventually(with_db_connection(lambda: results.count() == stored_before + 1))
            raise RuntimeError
        return act(what)

    monkeypatch.setattr(pausing, "act", fail_last)
    assert thread.say(resume={ids["a"]: 1, ids["b"]: 2})["status"] == "failed"
    assert (list(asked(thread)), answered(thread)) == (["b"], [("a", 1)])
    thread.say(resume=3)
    assert done == ["c", "a:1", "b:3"]


@pytest.mark.parametrize("agent", ["colour", "delta_colour", "nested_colour", "remembering_colour", "around"])
def test_another_answer_from_the_same_point_makes_a_branch(host, agent):
    thread = host(agent)
    point = thread.say("hi")["head"]
    before = list(done)
    red = thread.say("red")["head"]
    old_branch = thread.get("messages/", head=red)
    assert [each["thread_ts"] for each in old_branch["answers"]] == [point]
    thread.say("blue", resume_checkpoint_ts=point)
    assert (thread.texts()[-1], answered(thread)) == ("did colour:blue", [("colour", "blue")])
    change(thread, 0, "green")
    assert thread.texts() == [text.replace("red", "green") for text in thread.texts(head=red)]
    assert done == [*before, "colour:red", "colour:blue", "colour:green"]
    assert thread.get("messages/", head=red)["answers"] == old_branch["answers"]
    assert 2 in [each["alternative_count"] for each in thread.messages()]
    command("verify")
    command("reindex")
    assert answered(thread) == [("colour", "green")]


@pytest.mark.parametrize("agent", ["twice", "nested_twice"])
def test_changing_a_tasks_first_answer_asks_its_second_again(host, agent):
    thread = host(agent)
    for text in ("hi", "1", "2"):
        thread.say(text)
    change(thread, 1, "b")
    assert answered(thread) == [("one", "1"), ("two", "b")]
    change(thread, 0, "a")
    assert (answered(thread), list(asked(thread))) == ([("one", "a")], ["two"])
    thread.say("z")
    assert done == ["one:1,2", "one:1,b", "one:a,z"]


def test_an_answer_on_an_older_branch_runs_no_finished_task_again(host):
    thread = host("parallel")
    thread.say("hi")
    older = thread.say("1")["head"]
    thread.say("other", replace_message_id=thread.messages()[0]["message_id"])
    done.clear()
    thread.say("2", resume_checkpoint_ts=older)
    assert done == ["b:2"]


def test_a_regenerated_reply_leaves_the_answer_behind(host):
    thread = host("colour")
    thread.say("hi")
    thread.say("red")
    thread.say(replace_message_id=thread.messages()[-1]["message_id"])
    assert (list(asked(thread)), answered(thread)) == (["colour"], [])


def test_an_answer_inside_a_functional_task_cannot_be_changed(host):
    thread = host("functional")
    thread.say("hi")
    assert len(thread.get("messages/")["interrupts"]) == 1
    head = thread.say("red")["head"]
    assert change(thread, 0, "blue", 409)["code"] == "not_resumable"
    assert (done, thread.get("messages/")["head"]) == (["colour:red"], head)


def test_two_subagents_are_answered_and_one_answer_is_changed(host):
    thread = host("deep")
    thread.say(DELEGATE)
    thread.say(resume=APPROVE)
    thread.say(resume=edit(to="cy"))
    change(thread, 0, REJECT)
    change(thread, 0, edit(to="di"))
    assert (done, thread.status) == (["ann", "cy", "di"], "idle")
    assert [each["message_type"] for each in thread.messages()] == ["user", "agent", "tool", "tool", "agent"]
    assert [answer for _, answer in answered(thread)] == [REJECT, edit(to="di")]


@pytest.mark.parametrize("agent", ["colour", "nested_colour"])
def test_an_outside_agents_answers_show_and_can_be_changed(host, new_saver, agent):
    thread, graph = host(agent), getattr(pausing, agent).compile(new_saver())
    say(graph, "hi")
    graph.invoke(Command(resume="red"), T)
    assert answered(thread) == [("colour", "red")]
    change(thread, 0, "blue")
    assert done[-2:] == ["colour:red", "colour:blue"]


def test_an_answer_that_came_without_an_id_is_not_used_for_a_later_question(host_graph, saver):
    thrice = pausing.chain(pausing.asker("1", "2", "3"))
    thread, graph = host_graph(thrice), thrice.compile(saver)
    say(graph, "hi")
    graph.invoke(Command(resume="yes"), T)
    thread.say("no")
    assert (list(asked(thread)), done) == (["3"], [])


def cost_of_page(thread):
    """The number of queries that it takes, and of the rows that they give."""
    queries = []

    def note(execute, sql, params, *rest):
        queries.append((sql, params))
        return execute(sql, params, *rest)

    with connection.execute_wrapper(note):
        thread.get("messages/", page_size=2)
    reads = [query for query in queries if query[0].lstrip().startswith(("SELECT", "WITH"))]
    assert any("chat_tip" in sql for sql, _ in reads)
    rows = 0
    with connection.cursor() as cursor:
        for query in reads:
            cursor.execute(*query)
            rows += len(cursor.fetchall())
    return len(queries), rows


def test_every_page_has_the_answers_of_its_whole_branch_in_as_many_queries(host):
    thread, counts = host("colour"), []
    for n in range(4):
        thread.say(f"ask {n}")
        thread.say(str(n))
        counts.append(cost_of_page(thread)[0])
    assert counts[1] == counts[3]
    for query in ({}, {"before": 4}):
        assert [answer for _, answer in answered(thread, page_size=2, **query)] == list("0123")


def test_without_answers_the_cost_of_a_page_does_not_grow(host):
    thread, costs = host("colour"), []
    for n in range(4):
        thread.say("hi")
        thread.post("state/", {"values": {"messages": [{"role": "ai", "content": str(n)}]}, "as_node": "n0"})
        costs.append(cost_of_page(thread))
    assert costs[1] == costs[3]


def test_an_older_page_shows_the_changed_answer_though_the_next_message_is_shared(host):
    thread = host("parallel")
    thread.say("hi")
    thread.say(resume=dict.fromkeys(asked(thread).values(), "old"))
    change(thread, answered(thread).index(("b", "old")), "new")
    assert sorted(answered(thread, page_size=1, before=2)) == [("a", "old"), ("b", "new")]


def test_an_approval_of_langchain_js_is_read():
    approval = approval_in(
        {
            "actionRequests": [{"name": "send", "args": {"to": "ann"}}],
            "reviewConfigs": [{"actionName": "send", "allowedDecisions": ["approve", "edit"]}],
        }
    )
    assert [(each.name, each.allowed) for each in approval.actions] == [("send", ["approve", "edit"])]
    [decision] = approval.read(
        {"decisions": [{"type": "edit", "editedAction": {"name": "send", "args": {}}}]}
    )
    assert decision.kind == "edit"
