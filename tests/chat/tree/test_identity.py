"""Which messages are the same one, and which only look alike."""

import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import START, StateGraph, add_messages

from chat.tree.conversation import Conversation
from chat.tree.versions import unfolded, versions
from tests.support import graphs
from tests.support.api import command, said
from tests.support.graphs import T, say
from tests.support.histories import HISTORIES, agent, read, user
from workflows.models import Workflow

each_durability = pytest.mark.parametrize("durability", ["sync", "exit"])


def one_node(node, reducer):
    state = TypedDict("State", {"messages": Annotated[list, reducer]})  # noqa: UP013
    return StateGraph(state).add_node("agent", node).add_edge(START, "agent")


def test_each_history_reads_right_and_is_rebuilt_the_same(api):
    for name, history in HISTORIES.items():
        thread = api.create()
        history.post(thread)
        assert {head: read(thread, head) for head in history.branches} == history.branches, name
        nodes = thread.get("tree/")["nodes"]
        assert len({node["key"] for node in nodes}) == len(nodes), name
        ids = [message["message_id"] for message in thread.messages()]
        assert len(set(ids)) == len(ids), name
        command("reindex", thread.id)
        assert thread.get("tree/")["nodes"] == nodes, name


@pytest.mark.parametrize("name", ["a fork with another image", "another image under the same id"])
def test_the_same_words_with_another_image_are_one_alternative(api, name):
    thread = api.create()
    HISTORIES[name].post(thread)
    newest = thread.message("Look")
    [other] = thread.branches(newest)
    assert newest["alternative_count"] == 1
    assert read(thread, other["fork_thread_ts"])[0] == "Look+cat"


@each_durability
def test_operator_add_keeps_replies_that_share_an_id(saver, api, durability):
    graph = one_node(
        lambda state: {"messages": [AIMessage(state["messages"][-1][1][4:], id="x")]}, operator.add
    )
    for text in ("Say a", "Say b", "Say b"):
        say(graph.compile(saver), text, durability=durability)
    assert api.thread().texts() == ["Say a", "a", "Say b", "b", "Say b", "b"]


@each_durability
@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_window_keeps_a_reply_that_repeats(saver, api, size, durability):
    graph = one_node(lambda state: {"messages": [agent("OK")]}, lambda old, new: (old + new)[-size:])
    for text in "abcd":
        graph.compile(saver).invoke({"messages": [user(text)]}, T, durability=durability)
    assert api.thread().texts() == ["a", "OK", "b", "OK", "c", "OK", "d", "OK"]


def test_a_delta_channels_snapshot_repeats_no_message_with_an_image(saver, api):
    channel = DeltaChannel(graphs.add_batches, snapshot_frequency=3)
    graph = one_node(lambda state: {"messages": [AIMessage("Seen")]}, channel)
    for word in "abcd":
        graph.compile(saver).invoke({"messages": [user("Look", word)]}, T)
    thread = api.thread()
    assert read(thread, "") == [text for word in "abcd" for text in (f"Look+{word}", "Seen")]


@each_durability
def test_a_subgraph_that_gives_a_delta_channels_message_an_id_does_not_repeat_it(saver, api, durability):
    subgraph = one_node(lambda state: {"messages": [AIMessage("Noted")]}, add_messages).compile()
    graph = one_node(subgraph, DeltaChannel(graphs.add_batches)).compile(saver)
    graph.invoke({"messages": [("user", "Yes")]}, T, durability=durability)
    assert api.thread().texts() == ["Yes", "Noted"]
    command("reindex")
    assert api.thread().texts() == ["Yes", "Noted"]


def test_a_reply_that_shares_an_id_can_be_regenerated(api, saver):
    replies = [HumanMessage("Say a", id="1"), AIMessage("one", id="x")]
    first = graphs.put(saver, T, {"messages": replies})
    graphs.put(
        saver, first, {"messages": [*replies, HumanMessage("Say b", id="2"), AIMessage("two", id="x")]}
    )
    thread = api.thread().hosted_by()
    thread.say(replace_message_id=thread.message("two")["message_id"])
    assert thread.texts() == ["Say a", "one", "Say b", "b"]


def rewritten_on_one_branch(api):
    thread, (a, b, c, d) = api.create(), said("a", "b", "c", "d")
    thread.put("1", None, {"messages": [a, b, c]})
    thread.put("2", "1", {"messages": [a, b, c, d]})
    thread.put("3", "1", {"messages": [a, {**b, "content": "draft"}, c]})
    thread.put("4", "3", {"messages": [a, {**b, "content": "B"}, c, agent("e", id="e")]})
    thread.put("5", "1", {"messages": [a, {**b, "content": "only rewritten"}, c]})
    return thread, Conversation(Workflow.objects.get())


def test_the_unfolded_tree_reads_as_each_branch_does(api):
    thread, conversation = rewritten_on_one_branch(api)
    entries = conversation.fill(unfolded(conversation))

    def path(entry):
        return [*path(entry.parent), entry.message.content] if entry else []

    leaves = [entry for entry in entries if all(other.parent is not entry for other in entries)]
    assert [path(leaf) for leaf in leaves] == [thread.texts(head=head) for head in "245"]
    assert len({entry.key for entry in entries}) == len(entries) == 9


def test_each_text_leads_to_a_branch_that_shows_it(api):
    _, conversation = rewritten_on_one_branch(api)
    found = [
        (entry.message.content, conversation.fork_thread_ts(entry))
        for entry in conversation.fill(versions(conversation))
    ]
    assert sorted(found) == [
        ("B", "4"),
        ("a", "5"),
        ("b", "2"),
        ("c", "5"),
        ("d", "2"),
        ("e", "4"),
        ("only rewritten", "5"),
    ]


def test_previews_leave_out_markdowns_blocks_and_name_a_lone_image(api):
    thread = api.create()
    thread.put(
        "1", None, {"messages": [user("# of cats"), agent("## Count\n```py\n3\n```"), user("", "cat")]}
    )
    assert [node["preview"] for node in thread.get("tree/")["nodes"]] == [
        "# of cats",
        "## Count 3",
        "[image]",
    ]
    thread.put("2", None, {"messages": [agent("**Total:** `x` is 2 ** 3 ** 4")]})
    assert thread.get("tree/")["nodes"][-1]["preview"] == "**Total:** `x` is 2 ** 3 ** 4"
    api.client.force_login(api.user)
    page = api.client.get(f"/{thread.path}tree/").text
    assert ('title="Total: x is 2 ** 3 ** 4"' in page, 'title="Count 3"' in page) == (True, True)
