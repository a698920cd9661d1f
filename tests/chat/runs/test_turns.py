import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import pytest
from django.db import IntegrityError
from django.utils import timezone
from langchain_core.messages import AIMessage, HumanMessage

from chat.engine.dispatch import sweep
from chat.models import Run
from checkpoints.models import CheckpointHeader
from tests.support import graphs
from tests.support.api import command, eventually, said, texts
from tests.support.graphs import T, calls, put, say
from threadfold.cache import cache

PAST = "1e000000-0000-6000-8000-000000000000"


@pytest.fixture
def thread(api):
    return api.create()


def state(thread):
    return texts(thread.get("trace/", thread="latest")["channel_values"]["messages"])


def test_say_1_to_say_4_through_the_api_alone(thread):
    for text in ("Say 1", "Say 2"):
        run = thread.say(text)
    assert (run["status"], run["error"], run["head"]) == ("succeeded", None, thread.get("messages/")["head"])
    fork = thread.message("Say 2")["parent_ts"]
    for text in ("Say 3", "Say 4"):
        thread.say(text, resume_checkpoint_ts=fork)
    assert [(each["content"], each["alternative_count"]) for each in thread.messages()] == [
        ("Say 1", 0),
        ("1", None),
        ("Say 4", 2),
        ("4", None),
    ]
    branches = thread.get("branches/", thread_ts=thread.message("Say 4")["thread_ts"])
    assert [texts(each["messages"]) for each in branches] == [["Say 2", "2"], ["Say 3", "3"]]
    assert state(thread) == ["Say 1", "1", "Say 4", "4"]

    thread.say("Say 5", resume_checkpoint_ts=branches[0]["fork_thread_ts"])
    assert thread.texts() == state(thread) == ["Say 1", "1", "Say 2", "2", "Say 5", "5"]
    assert (thread.get()["title"], thread.status) == ("Say 1", "idle")


def test_the_first_message_can_be_edited_retried_and_its_reply_regenerated(thread):
    thread.say("Say 1")
    thread.say("Say 2", resume_checkpoint_ts=thread.messages()[0]["parent_ts"])
    thread.say(replace_message_id=thread.messages()[0]["message_id"])
    thread.say(replace_message_id=thread.messages()[1]["message_id"])
    assert [(each["content"], each["alternative_count"]) for each in thread.messages()] == [
        ("Say 2", 2),
        ("2", 1),
    ]
    assert state(thread) == ["Say 2", "2"]


@pytest.mark.parametrize("seed", range(2))
def test_after_any_turn_the_agents_state_is_the_branch_that_is_shown(thread, seed):
    rng, heads = random.Random(seed), [thread.say("Say first")["head"]]
    for n in range(25):
        head = rng.choice(heads)
        branch = thread.messages(head=head)
        position = rng.randrange(len(branch))
        replace = {"replace_message_id": branch[position]["message_id"]}
        choices = [({"content": f"Say {n}"}, [*texts(branch), f"Say {n}", str(n)])]
        choices.append((replace, texts(branch[: position // 2 * 2 + 2])))
        if position % 2 == 0:
            choices.append(
                ({**replace, "content": f"Say {n}"}, [*texts(branch[:position]), f"Say {n}", str(n)])
            )
        body, expected = rng.choice(choices)
        if rng.random() < 0.3:
            cache.clear()
        heads.append(thread.say(resume_checkpoint_ts=head, **body)["head"])
        assert thread.texts() == state(thread) == expected
        assert thread.messages(head=head)[-1]["key"] == branch[-1]["key"]
    tree = thread.get("tree/")
    command("reindex")
    assert thread.get("tree/") == tree


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_an_outside_graphs_first_message_can_be_replaced(saver, api, durability):
    say(graphs.echo.compile(saver), "Say 1", durability=durability)
    thread = api.thread().hosted_by()
    thread.say("Say 2", replace_message_id=thread.messages()[0]["message_id"])
    assert thread.texts() == state(thread) == ["Say 2", "2"]
    assert [texts(each["messages"]) for each in thread.branches(thread.messages()[0])] == [["Say 1", "1"]]


def test_a_message_that_shares_its_checkpoint_can_be_replaced(saver, api):
    put(saver, T, {"messages": said("Say a", "a", "Say b", "b"), "theirs": {"kept": 1}})
    thread = api.thread().hosted_by()
    thread.say("Say c", replace_message_id="Say b")
    assert thread.texts() == state(thread) == ["Say a", "a", "Say c", "c"]
    assert [texts(each["messages"]) for each in thread.branches(thread.message("Say c"))] == [["Say b", "b"]]
    assert thread.get("trace/", thread="latest")["channel_values"]["theirs"] == {"kept": 1}


def test_a_conversation_posted_as_plain_json_can_be_continued(thread):
    thread.put(
        PAST,
        None,
        {"messages": [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello"}]},
    )
    before = thread.messages()
    thread.hosted_by().say("Say 1")
    assert thread.messages()[:2] == before
    assert thread.texts() == ["hi", "hello", "Say 1", "1"]


def test_a_state_that_does_not_suit_the_agent_is_refused_and_unchanged(api):
    for thread_ts, values in [
        ("not-a-uuid", {"messages": []}),
        ("2f000000-0000-6000-8000-000000000000", {"messages": []}),
        (PAST, {"messages": "text"}),
        (PAST, {"messages": [5]}),
        (PAST, {"counter": 1}),
        (PAST, {"ui_chat_log": [{"message_type": "user", "content": "hi"}]}),
    ]:
        thread = api.create(agent="chat")
        thread.put(thread_ts, None, values)
        assert thread.say("hi", 409)["code"] == "not_resumable"
        stored = CheckpointHeader.objects.filter(workflow=thread.id)
        assert (stored.count(), Run.objects.count(), thread.status) == (1, 0, "idle")


def test_it_rejects_a_bad_turn(thread):
    for body, field in [
        ({}, "content"),
        ({"content": "  "}, "content"),
        ({"content": "x" * 200_001}, "content"),
        ({"content": "hi", "resume_checkpoint_ts": "unknown"}, "resume_checkpoint_ts"),
        ({"content": "hi", "replace_message_id": "unknown"}, "replace_message_id"),
        ({"content": "hi", "contxt": {}}, "body"),
        ({"content": "hi", "config": {"recursion_limit": "many"}}, "config"),
        ({"content": "hi", "input": {}}, "input"),
        ({"content": "hi", "additional_context": "file"}, "additional_context"),
    ]:
        assert list(thread.post("messages/", body, 400)["fields"]) == [field]
    assert not CheckpointHeader.objects.exists()


def test_it_rejects_another_workflows_checkpoint(api, thread):
    assert (
        "resume_checkpoint_ts"
        in thread.say("hi", 400, resume_checkpoint_ts=api.create().say("hi")["head"])["fields"]
    )


def test_one_run_at_a_time_until_it_is_cancelled(api, own_agents, url):
    thread = api.create(agent="hanging")

    def start(_):
        return httpx.post(
            f"{url}/api/v1/{thread.path}messages/",
            json={"content": "hi"},
            headers={"Authorization": f"Bearer {api.token}"},
            timeout=60,
        )

    with ThreadPoolExecutor(4) as pool:
        first, *others = sorted(pool.map(start, range(4)), key=lambda response: response.status_code)
    assert (first.status_code, [each.json()["code"] for each in others]) == (202, ["run_in_progress"] * 3)
    with pytest.raises(IntegrityError):
        Run.objects.create(workflow_id=thread.id)
    path = f"runs/{first.json()['run_id']}/"
    eventually(lambda: thread.get(path)["status"] == "running")
    assert thread.status == "running"
    assert thread.post(f"{path}cancel/", status=200)["status"] == "cancelled"
    eventually(lambda: "threadfold-run" not in [each.name for each in threading.enumerate()])
    assert (thread.status, thread.texts()) == ("idle", ["hi"])


def test_a_run_that_may_not_restart_fails_and_can_be_retried(thread, monkeypatch, settings):
    settings.THREADFOLD_RUN_RESTARTS = 0
    with monkeypatch.context() as patch:
        patch.setattr("chat.engine.dispatch.dispatch", lambda run_id: None)
        run_id = thread.post("messages/", {"content": "Say 1"}, 202)["run_id"]
    Run.objects.update(status="running", heartbeat_at=timezone.now() - timedelta(minutes=1))
    sweep()
    assert (thread.status, thread.get(f"runs/{run_id}/")["status"]) == ("failed", "failed")
    assert thread.post(f"runs/{run_id}/retry/", status=200, wait="true")["status"] == "succeeded"
    assert thread.texts() == ["Say 1", "1"]


def test_turns_have_a_rate_limit(thread, settings):
    settings.THREADFOLD_TURNS_PER_MINUTE = 1
    thread.say("Say 1")
    assert thread.say("Say 2", 429)["code"] == "throttled"


@pytest.mark.parametrize("agent", ["approval", "nested_approval"])
def test_an_interrupt_shows_and_the_next_message_resumes_it(api, own_agents, agent):
    thread = api.create(agent=agent)
    assert thread.say("hi")["status"] == "succeeded"
    assert thread.status == "input_required"
    assert [each["value"] for each in thread.get("messages/")["interrupts"]] == [{"question": "Go ahead?"}]
    thread.say("yes")
    assert (thread.status, thread.texts()) == ("idle", ["hi", "You said yes"])


def test_an_own_graph_with_a_delta_channel_is_continued_and_edited(api, own_agents, saver):
    thread = api.create(agent="delta_echo", thread_id="t")
    say(graphs.delta_echo.compile(saver), "Say 0")
    for n in (1, 2, 3):
        thread.say(f"Say {n}")
    assert thread.texts() == [text for n in range(4) for text in (f"Say {n}", str(n))]
    thread.say(replace_message_id=thread.message("1")["message_id"])
    assert thread.texts() == ["Say 0", "0", "Say 1", "1"]
    thread.say("Say x", replace_message_id=thread.message("Say 0")["message_id"])
    assert (
        thread.texts()
        == [each.content for each in graphs.delta_echo.compile(saver).get_state(T).values["messages"]]
        == ["Say x", "x"]
    )


def test_a_dangling_call_gets_a_result_before_the_next_message(saver, api):
    put(
        saver,
        T,
        {"messages": [HumanMessage("hi", id="1"), calls(("weather", {})).model_copy(update={"id": "2"})]},
    )
    api.thread().hosted_by().say("Say 1")
    assert [each["message_type"] for each in api.thread().messages()] == [
        "user",
        "agent",
        "tool",
        "user",
        "agent",
    ]


def test_the_planner_revises_its_plan(api):
    thread = api.create(agent="planner")

    def first_step():
        return thread.get("trace/", thread="latest")["channel_values"]["plan"][0]["description"]

    thread.say("Help me choose between tea and coffee")
    assert "Understand" in first_step()
    thread.answer(thread.messages()[-1], 1)
    assert first_step() == "Go ahead with “coffee”"


def test_a_long_conversation_is_summarised_and_nothing_is_hidden(thread, settings):
    settings.THREADFOLD_CONTEXT_TOKENS = 300
    lines = [f"{n} {'word ' * 30}".strip() for n in range(6)]
    for line in lines:
        thread.say(f"Say {line}")
    shown = thread.messages()
    assert [each["content"] for each in shown if not each["message_sub_type"]] == [
        t for line in lines for t in (f"Say {line}", line)
    ]
    assert {each["message_type"] for each in shown if each["message_sub_type"] == "summary"} == {"system"}
    assert thread.get("trace/", thread="latest")["thread"] >= 1
    assert f"Say {lines[0]}" not in state(thread)
    assert thread.get("trace/", thread=0)["channel_values"]["messages"][0]["content"] == f"Say {lines[0]}"
    thread.say("Say x", replace_message_id=shown[2]["message_id"])
    assert thread.texts() == state(thread) == [f"Say {lines[0]}", lines[0], "Say x", "x"]


def test_an_outside_agents_error_shows_in_the_status(saver, api):
    graphs.model.replies[:] = [None]
    with pytest.raises(ValueError, match="message"):
        say(graphs.asking.copy({"checkpointer": saver}), "hi")
    assert api.thread().status == "failed"
    graphs.model.replies[:] = [AIMessage("fine")]
    graphs.asking.copy({"checkpointer": saver}).invoke(None, T)
    assert api.thread().status == "idle"
