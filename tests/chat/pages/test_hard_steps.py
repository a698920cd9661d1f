"""Steps with parallel nodes, `Send`s, subgraphs, breakpoints and forks, and graphs without messages."""

import json
import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import START, StateGraph
from langgraph.types import Send, interrupt

from tests.support.graphs import T
from tests.support.pausing import act, call, chain, done, faults


class Order(TypedDict):
    price: int
    log: Annotated[list, operator.add]


def priced(*nodes):
    return chain(*nodes, state=Order)


def charge(state):
    return {"log": [act(f"charged {100 // state['price']}")]}


def test_a_channels_history_names_only_the_node_that_wrote_it(api, saver, visitor):
    graph = StateGraph(Order).add_edge(START, "alpha").add_edge(START, "beta")
    graph.add_node("alpha", lambda _: {"price": 2, "log": ["a"]}).add_node("beta", lambda _: {"log": ["b"]})
    graph.compile(saver).invoke({"price": 1}, T)
    thread = api.thread()
    assert thread.get("steps/")["results"][0]["writers"] == {"price": ["alpha"], "log": ["alpha", "beta"]}
    assert "price written by alpha old" in visitor.open(f"/{thread.path}steps/").part("step")
    history = visitor.follow("History of price").part("timeline")
    assert "alpha" in history
    assert "beta" not in history


def test_each_send_has_a_row_with_its_argument_and_its_result(api, saver, visitor):
    graph = StateGraph(Order).add_node("work", lambda sent: {"log": [6 // sent["by"], "x" * 2000]})
    graph.add_conditional_edges(START, lambda _: [Send("work", {"by": by}) for by in (2, 3, 0)])
    with pytest.raises(ZeroDivisionError):
        graph.compile(saver).invoke({"price": 1}, {**T, "max_concurrency": 1})
    timeline = visitor.open(f"/{api.thread().path}steps/").part("timeline")
    assert 'work finished argument: {"by": 2} log ← [3, ' in timeline
    assert 'work finished argument: {"by": 3} log ← [2, ' in timeline
    assert 'work failed argument: {"by": 0} ZeroDivisionError' in timeline
    assert 'argument {"by": 0}' in visitor.part("step")
    assert visitor.follow("Download", 1).response.json() == {"log": [2, "x" * 2000]}


def edit(visitor, **values):
    state = json.loads(visitor.form("Only save")[1]["values"])
    return visitor.press("Save and run from here", values=json.dumps(state | values))


def test_a_bad_value_inside_a_subgraph_is_edited_and_the_run_goes_on(host_graph, visitor):
    thread = host_graph(priced(priced(lambda _: {"price": 0, "log": [act("quoted")]}, charge).compile()))
    thread.say(input={"price": 5})
    visitor.open(f"/{thread.path}steps/").follow("Edit and run from here")
    assert '<option value="n1">' in visitor.response.text
    assert "charged 25" in edit(visitor, price=4).part("timeline")
    assert done == ["quoted", "charged 25"]


def test_a_subgraph_that_cannot_be_edited_says_why_and_leads_to_its_caller(host_graph, visitor):
    hidden = [priced(charge).compile()]
    thread = host_graph(priced(lambda state: hidden[0].invoke(state)))
    thread.say(input={"price": 0})
    assert "cannot find the subgraph" in visitor.open(f"/{thread.path}steps/").part("step")
    assert not visitor.links("Edit and run from here")
    edit(visitor.follow("Go to the step that called it").follow("Edit and run from here"), price=50)
    assert done == ["charged 2"]


def test_the_editor_refuses_to_remove_a_channel(host_graph, visitor):
    thread = host_graph(priced(charge))
    head = thread.say(input={"price": 5})["head"]
    visitor.open(f"/{thread.path}steps/edit/").press("Only save", 400, values='{"price": 6}')
    assert "cannot remove a channel, and log would stay" in visitor.text
    assert thread.get("messages/")["head"] == head


def test_a_delta_channel_shows_what_its_own_reducer_makes_of_it(host_graph, visitor):
    class Sum(TypedDict):
        total: Annotated[int, DeltaChannel(lambda total, writes: total + sum(writes))]

    thread = host_graph(chain(*[lambda _: {"total": 5}] * 3, state=Sum))
    thread.say(input={})
    assert "total 15 derived" in visitor.open(f"/{thread.path}steps/").part("step")


@pytest.mark.parametrize("agent", ["before_tools", "nested_before_tools"])
def test_a_node_at_a_breakpoint_is_paused_and_can_be_continued(host, visitor, agent):
    thread = host(agent)
    thread.say(call("send", to="ann"))
    assert "tools: send paused" in visitor.open(f"/{thread.path}steps/").part("timeline")
    assert "paused" not in visitor.press("Continue").part("timeline")
    assert done == ["ann"]


def test_a_users_message_is_one_row(host, visitor):
    thread = host("tools")
    thread.say("One")
    thread.say("Two")
    visitor.open(f"/{thread.path}steps/")
    assert [row.title for row in visitor.response.context["lane"].rows] == ["model", "Message"] * 2


def test_each_side_of_a_fork_has_its_own_name_and_status(host, visitor):
    thread = host("approving")
    thread.say("Hello")
    thread.say(call("send", to="ann"), replace_message_id=thread.messages()[0]["message_id"])
    assert "Branch 1 Finished Branch 2 (shown) Waiting" in visitor.open(f"/{thread.path}steps/").text
    assert "Branch 1 (shown) Finished Branch 2 Waiting" in visitor.follow("Branch 1").text
    assert visitor.response.context["status"] == "idle"
    assert visitor.follow("Chat").response.context["status"] == "idle"


def test_a_graph_without_messages_is_run_answered_and_tried_again_in_steps(host_graph, visitor):
    thread = host_graph(priced(lambda _: {"log": [interrupt("Charge?")]}, charge))
    faults.append("charged 20")
    assert "No steps yet" in visitor.open(f"/{thread.path}").part("timeline")
    assert json.loads(visitor.form("Run")[1]["input"]) == {"price": 0, "log": []}
    assert "not valid JSON" in visitor.press("Run", 400, input="{oops").text
    assert visitor.form("Run")[1]["input"] == "{oops"
    assert "n0 waiting" in visitor.press("Run", input='{"price": 5}').part("timeline")
    assert "charged 20 broke" in visitor.press("Yes").part("timeline")
    assert 'log[1] = "did charged 20"' in visitor.press("Try again").part("timeline")
