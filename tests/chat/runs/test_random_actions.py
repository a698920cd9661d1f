"""Random actions on random graphs, with the three rules of the engine checked against a log of tool calls."""

import json
import random
import threading
import uuid
from collections import Counter

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send, interrupt

from chat.turns.closing import NOT_RUN
from chat.turns.copies import hosted_copy
from tests.support.api import Thread, eventually
from tests.support.pausing import Caller, call, chain
from workflows.models import Workflow

starts, hanging = Counter(), {}


def work(what: str, how: str) -> str:
    """Log a start. It fails or hangs only the first time."""
    if how == "ask":
        interrupt(what)
    starts[what] += 1
    if how == "fail" and starts[what] == 1:
        raise RuntimeError(what)
    if how == "hang" and starts[what] == 1:
        hanging.setdefault(what, threading.Event()).wait(30)
    return f"did {what}"


def _fan_out(state):
    return [
        Send("tools", json.loads(line.partition(" ")[2])) for line in state["messages"][-1].text.splitlines()
    ]


def random_graph(rng):
    breakpoints = ["tools"] if rng.random() < 0.3 else []
    if rng.random() < 0.3:
        graph = StateGraph(MessagesState).add_node(
            "tools", lambda args: {"messages": [AIMessage(work(**args))]}
        )
        graph = graph.add_conditional_edges(START, _fan_out).compile(interrupt_before=breakpoints)
    else:
        middleware = [HumanInTheLoopMiddleware({"work": True})] if rng.random() < 0.4 else []
        graph = create_agent(Caller(), [work], middleware=middleware, interrupt_before=breakpoints)
    for _ in range(rng.choice([0, 0, 1, 2])):
        graph = chain(graph).compile()
    return graph


class Player:
    def __init__(self, rng, thread):
        self.rng, self.thread, self.last_run = rng, thread, None
        self.calls = []  # those of the last message
        self.allowed = Counter()  # the repeats that a request has asked for
        self.results = set()  # the calls whose results the thread has shown

    def post(self, path, body):
        """Send a request twice with one key, and stop its run if that hangs."""
        url, key = f"/api/v1/{self.thread.path}{path}", {"Idempotency-Key": uuid.uuid4().hex}
        send = lambda: self.thread.api.client.post(url, json.dumps(body), "application/json", headers=key)  # noqa: E731
        response = send()
        assert response.status_code in (200, 201, 202, 409), response.text
        answer = response.json()
        if run_id := answer.get("run_id"):
            self.last_run = f"runs/{run_id}/"
            eventually(lambda: hanging or self.thread.status != "running")
            self.thread.post(f"{self.last_run}cancel/", status=200)
            while hanging:
                hanging.popitem()[1].set()
            assert send().json()["run_id"] == run_id
        elif response.status_code == 201:
            assert send().json() == answer
        return answer

    def allow(self, repeats):
        """A node has no arguments in the list, so it stands for each of its calls that has no result."""
        for each in repeats:
            self.allowed.update([each["args"]["what"]] if each["args"] else set(self.calls) - self.results)

    def insist(self, body):
        if calls := self.post("messages/", body).get("calls"):
            self.allow(calls)
            self.post("messages/", {**body, "repeat": True})

    def message(self):
        if self.thread.get("messages/")["interrupts"]:
            return self.answer()
        self.calls = [uuid.uuid4().hex for _ in range(self.rng.randint(1, 3))]
        hows = self.rng.choices(["ok", "fail", "hang", "ask"], [4, 1, 1, 1], k=len(self.calls))
        lines = [call("work", what=what, how=how) for what, how in zip(self.calls, hows, strict=True)]
        assert "run_id" in self.post("messages/", {"content": "\n".join(lines)})
        return None

    def answer(self):
        for asked in self.thread.get("messages/")["interrupts"][:1]:
            actions = asked["value"]["action_requests"] if isinstance(asked["value"], dict) else []
            decisions = [{"type": self.rng.choice(["approve", "approve", "reject"])} for _ in actions]
            self.insist({"resume": {"decisions": decisions}, "interrupt_id": asked["id"]})

    def go_on(self):
        self.insist({"continue": True})

    def retry(self):
        if ended := self.last_run:
            self.allow(self.thread.get(ended).get("would_repeat", []))
            self.post(f"{ended}retry/", {})
            assert "run_id" not in self.post(f"{ended}retry/", {})

    def edit(self):
        """Going on from an edit is a request to run what has no result."""
        self.post("state/", {"values": {}})
        self.allowed.update(what for what in self.calls if starts[what] and what not in self.results)

    def copy(self):
        source = Workflow.objects.get(pk=self.thread.id)
        copy, _ = hosted_copy(source, source.owner_id, source.agent, None)
        self.thread, self.last_run = Thread(self.thread.api, copy.pk), None

    def check(self):
        messages = self.thread.messages(page_size=500)
        shown = {each["content"][4:] for each in messages if each["content"].startswith("did ")}
        assert self.results <= shown, "a result was lost"
        self.results = shown
        assert all(count <= 1 + self.allowed[what] for what, count in starts.items()), "a call was repeated"
        calls = {c["id"]: c["args"]["what"] for each in messages for c in each["tool_calls"] or ()}
        denied = [calls[each["tool_call_id"]] for each in messages if each["content"] == NOT_RUN]
        assert not any(starts[what] for what in denied), "a call that ran is described as not run"


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.soak) for n in range(6, 150))]
)
def test_the_three_rules_hold(host_graph, settings, seed):
    settings.THREADFOLD_TURNS_PER_MINUTE = 1000
    starts.clear()
    rng = random.Random(seed)
    player = Player(rng, host_graph(random_graph(rng)))
    actions = [player.message, player.answer, player.go_on, player.retry, player.edit, player.copy]
    for action in [player.message, *rng.choices(actions, [4, 4, 5, 3, 2, 1], k=20)]:
        print(action.__name__)
        action()
        player.check()
    for action in [player.answer, player.go_on, player.retry] * 10:  # no history leaves the agent stuck
        if player.thread.status == "input_required":
            action()
            player.check()
    assert player.thread.status != "input_required"
