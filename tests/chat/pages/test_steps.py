"""The Steps view without a script. tests/browser/test_steps.py has the rest."""

import json

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from chat.transcripts.demo import failed_run
from checkpoints.models import CheckpointBlob
from tests.support.api import command, eventually, said
from tests.support.graphs import T, approval, calls, echo, say
from workflows.db import connections
from workflows.models import Share


@pytest.fixture
def failed(api):
    with connections.write_transaction():  # as `serve` does
        failed_run.create(api.user)
    return api.thread(failed_run.THREAD_ID)


def test_a_reader_finds_the_node_that_failed_and_the_state_before(failed, user, visitor, django_user_model):
    reader = django_user_model.objects.create_user("bob")
    Share.objects.create(owner=user, workflow_id=failed.id, user=reader)
    visitor.client.force_login(reader)
    assert "tools: book_hotel failed OverBudget('Hotel du Parc" in visitor.open(f"/{failed.path}").text
    step = visitor.follow("See what went wrong").part("step")
    assert "tools: book_hotel failed" in step
    assert "budget 340" in step
    assert "Edit and run" not in step
    history = visitor.follow("History of budget").part("timeline")
    assert "tools: buy_tickets" in history
    assert "budget: 600 → 340" in history
    assert "write_file" not in history


def test_the_chat_shows_todos_a_subagent_and_the_versions_of_a_file(failed, visitor):
    chat = visitor.open(f"/{failed.path}").text
    assert "Book a hotel in_progress" in chat
    assert chat.index("research The 17:56") < chat.index("The work of researcher") < chat.index("buy_tickets")
    assert chat.count("The work of") == 1
    work, file = visitor.links('hx-trigger="intersect once"')
    assert "search_trains" in visitor.open(work).text
    assert "Train: Friday 17:56" in visitor.open(file).text
    assert "Train: to be found" in visitor.follow("This version", 1).text
    step = visitor.open(file).follow("Changed at step").part("step")
    assert 'files["/lyon.md"].content line 2 old: Train: to be found new: Train: Friday 17:56' in step


def test_a_subgraph_opens_and_shuts_in_place(failed, visitor):
    assert "search_trains" not in visitor.open(f"/{failed.path}steps/").part("timeline")
    assert "tools: search_trains" in visitor.follow("Inside researcher").part("timeline")
    assert "inside researcher" in visitor.follow("tools: search_trains").part("step")
    assert "search_trains" not in visitor.follow("Inside researcher").part("timeline")


def test_a_failure_is_followed_into_its_subgraph_under_the_call_that_ran_it(api, saver, visitor):
    inner = StateGraph(MessagesState).add_node("divide", lambda _: 1 / 0).add_edge(START, "divide").compile()
    nodes = [
        ("model", lambda _: {"messages": [calls(("ask", {}))]}),
        ("tools", lambda state: inner.invoke(state)),
    ]
    with pytest.raises(ZeroDivisionError):
        say(StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "model").compile(saver), "Go")
    chat = visitor.open(f"/{api.thread().path}").text
    assert "tools › divide failed ZeroDivisionError" in chat
    assert "The work of tools" in chat
    visitor.follow("Steps")
    assert "divide failed" in visitor.part("step")
    assert visitor.part("timeline").count("failed ZeroDivisionError") == 2


def test_a_call_that_was_run_again_shows_the_subagent_of_its_own_branch(api, saver, visitor):
    findings = iter(["First finding", "Second finding"])
    inner = one_node("look", lambda _: {"messages": [AIMessage(next(findings))]}).compile()

    def tools(_):
        found = inner.invoke({"messages": []})["messages"][-1].content
        return {"messages": [ToolMessage(found, tool_call_id="call_ask_0")]}

    builder = one_node("model", lambda _: {"messages": [calls(("ask", {}))]}).add_node(tools)
    graph = builder.add_edge("model", "tools").compile(saver)
    say(graph, "Go")
    first, before_tools, *_ = graph.get_state_history(T)
    graph.invoke(None, before_tools.config)
    chat = f"/{api.thread().path}"
    for query, finding in (
        ("", "Second"),
        (f"?head={first.config['configurable']['checkpoint_id']}", "First"),
    ):
        [address] = visitor.open(chat + query).links("Show its steps")
        assert f"agent: {finding} finding" in visitor.open(address).part("step")


def test_a_subgraph_that_made_its_own_calls_is_no_subagent(api, saver, visitor):
    made = [calls(("ask", {})), ToolMessage("So", tool_call_id="call_ask_0"), AIMessage("Done")]
    inner = StateGraph(MessagesState).add_node("work", lambda _: {"messages": made}).add_edge(START, "work")
    say(
        StateGraph(MessagesState).add_node("agent", inner.compile()).add_edge(START, "agent").compile(saver),
        "Go",
    )
    assert "The work of" not in visitor.open(f"/{api.thread().path}").text


def test_an_interrupt_and_a_fork_are_marked(api, saver, visitor):
    say(approval.compile(saver), "Buy it")
    thread = api.thread()
    assert 'agent waiting {"question": "Go ahead?"}' in visitor.open(f"/{thread.path}steps/").part("timeline")
    other = api.create()
    other.put("1", None, {"x": "root"})
    other.put("2", "1", {"x": "left"})
    other.put("3", "2", {"x": "far left"})
    other.put("4", "1", {"x": "right"})
    assert "This agent has written no messages" in visitor.open(f"/{other.path}").text
    assert "left" not in visitor.follow("its steps").part("timeline")
    assert '"left" → "far left"' in visitor.follow("Branch 1").part("timeline")


def test_an_empty_chat_says_how_to_show_another_channel(api, visitor, settings):
    thread = api.create()
    thread.put("1", None, {"words": ["a"], "chat_history": said("Hello", "Good day")})
    assert "keeps its messages in chat_history" in visitor.open(f"/{thread.path}").text
    settings.THREADFOLD_MESSAGE_CHANNELS = ["messages", "chat_history"]
    command("reindex")
    assert "Good day" in visitor.open(f"/{thread.path}").text


def one_node(name, work):
    return StateGraph(MessagesState).add_node(name, work).add_edge(START, name)


def test_a_node_that_is_tried_again_is_shown_as_it_now_stands(api, saver, visitor):
    errors = [ValueError("Offline")]

    def book(_):
        if errors:
            raise errors.pop()
        interrupt("Pay?")

    graph = one_node("book", book).compile(saver)
    with pytest.raises(ValueError, match="Offline"):
        say(graph, "Book it")
    address = f"/{api.thread().path}steps/"
    assert "book failed ValueError('Offline')" in visitor.open(address).part("timeline")
    graph.invoke(None, T)
    assert 'book waiting "Pay?"' in visitor.open(address).part("timeline")
    graph.invoke(Command(resume="yes"), T)
    assert "book recovered ValueError('Offline')" in visitor.open(address).part("timeline")


def test_a_handover_to_the_parent_graph_is_not_unfinished(api, saver, visitor):
    sales = one_node("transfer", lambda _: Command(graph=Command.PARENT, goto="support")).compile()
    say(one_node("sales", sales).add_node("support", lambda _: {}).compile(saver), "Help")
    visitor.open(f"/{api.thread().path}steps/").follow("Inside sales")
    assert "transfer exited" in visitor.part("timeline")


def test_a_subgraph_whose_result_a_new_input_discarded_can_still_be_opened(api, saver, visitor):
    builder = one_node("research", echo.compile()).add_node("ask", lambda _: interrupt("Go?"))
    graph = builder.add_edge(START, "ask").compile(saver)
    say(graph, "One")
    say(graph, "Two")
    assert len(visitor.open(f"/{api.thread().path}steps/").links("Inside research")) == 2


def test_a_message_leads_to_its_step_and_back_from_any_page(api, saver, visitor):
    graph = echo.compile(saver)
    for n in range(20):
        say(graph, f"Say {n}")
    visitor.open(f"/{api.thread().path}")
    step = visitor.open([a for a in visitor.links("Step") if "at=" in a][1])
    assert "Step 1 · agent" in step.part("step")
    assert "agent: 0" in step.part("timeline")
    assert step.links("Show in the chat")[0].endswith("#m2")
    assert "agent: 19" in visitor.follow("Newest steps").part("timeline")
    assert "user: Say 0" in visitor.follow("Earlier steps").part("timeline")


def test_nothing_is_cut_without_a_way_to_the_rest(api, visitor):
    thread = api.create()
    state = {"messages": said(*map(str, range(120))), "text": "<b>" + "word " * 9000 + "end"}
    thread.put("1", None, {**state, "text": state["text"].replace("end", "old")})
    thread.put("2", "1", state)
    visitor.open(f"/{thread.path}steps/")
    assert "word word old … Show all of it" in visitor.part("step")
    assert "<b>word" not in visitor.response.text
    assert json.loads(visitor.client.get(visitor.links("Download as JSON")[0]).content) == state
    visitor.follow("Show all of it").follow("Show more").follow("Show more")
    assert "word old" in visitor.text
    assert visitor.follow("Download").response.text.endswith("word old")
    visitor.open(f"/{thread.path}steps/?at=1")
    for _ in range(3):
        visitor.follow("more differences")
    assert "messages[119]" in visitor.part("step")
    assert "119 agent: 119" in visitor.open(f'/{thread.path}steps/value/?path=["messages"]&offset=100').text


@pytest.mark.parametrize(
    ("address", "status"),
    [
        ("?at=none", 404),
        ("?head=none", 404),
        ("?within=none", 404),
        ("?skip=-1", 400),
        ("?channel=none&key=x&open=y", 200),
        ("value/?path=5", 400),
        ("value/?path=[[]]", 400),
        ('value/?path=["x",1,2]', 404),
        ('value/?path=["x","a"]', 404),
        ("value/?path=[0]", 404),
        ("value/?difference=9", 404),
        ("messages/", 200),
        ("versions/?key=none", 200),
    ],
)
def test_a_wrong_address_gets_a_clear_answer(api, visitor, address, status):
    thread = api.create()
    assert "No steps yet" in visitor.open(f"/{thread.path}steps/").text
    thread.put("1", None, {"x": [1, 2], "files": [3], "todos": "odd"})
    visitor.open(f"/{thread.path}").open(f"/{thread.path}steps/{address}", status)


def test_damaged_files_leave_the_messages_readable(api, visitor):
    thread = api.create()
    thread.put("1", None, {"messages": said("Still here"), "files": {"a": "b"}})
    CheckpointBlob.objects.filter(channel="files").update(data=b"damaged")
    assert "Still here" in visitor.open(f"/{thread.path}").text
    assert "'files'" in visitor.open(f"/{thread.path}steps/", 409).text


@pytest.mark.parametrize("agent", ["chat", "delta_echo"])
def test_the_state_is_edited_and_run_from_there(api, visitor, own_agents, agent):
    thread = api.create(agent=agent)
    first = thread.say("Say one")["head"]
    visitor.open(f"/{thread.path}steps/").follow("user: Say one").follow("Edit and run from here")
    address, typed = (
        visitor.response.wsgi_request.get_full_path(),
        visitor.response.context["form"]["values"].value(),
    )
    for values, as_node, problem in (
        (typed, "", "Nothing has been changed"),
        ("{oops", "", "not valid JSON"),
        ("[]", "", "must be an object"),
        ('{"other": 1}', "", "has no"),
        (typed.replace("one", "two"), "nobody", "no such node"),
    ):
        answer = visitor.client.post(address, {"values": values, "as_node": as_node})
        assert (answer.status_code, problem in answer.text, answer.context["form"]["values"].value()) == (
            400,
            True,
            values,
        )
    answer = visitor.client.post(address, {"values": typed.replace("Say one", "Say two"), "run": ""})
    assert answer.status_code == 302
    eventually(lambda: thread.status != "running")
    assert thread.texts()[-1] == "two"
    assert "State edited step 2 messages[0]" in visitor.open(answer.url).part("timeline")
    assert "agent: two" in visitor.part("timeline")
    assert thread.texts(head=first) == ["Say one", "one"]
