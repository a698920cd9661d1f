"""A hosted agent regenerates a reply of an outside agent, whose user messages came without ids."""

import pytest
from langchain_core.messages import AIMessage

from tests.support import graphs, pausing
from tests.support.graphs import DeltaState, say


def _count(state):
    return {"messages": [AIMessage(f"saw {len(state['messages'])}")]}


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_regenerating_a_reply_repeats_no_user_message(host_graph, saver, durability):
    graph = pausing.chain(_count, state=DeltaState)
    thread = host_graph(graph)
    for text in ("a", "b", "a", "c"):  # one of these ends in a snapshot
        say(graph.compile(saver), text, durability=durability)
    old = thread.get("messages/")
    for place in (1, 3, 5, 7):
        *before, reply = old["results"][: place + 1]
        thread.say(replace_message_id=reply["message_id"], resume_checkpoint_ts=old["head"])
        *kept, again = thread.messages()
        assert [each["key"] for each in kept] == [each["key"] for each in before]
        assert (again["content"], again["alternative_count"]) == (reply["content"], 1)
    thread.say("d", replace_message_id=old["results"][4]["message_id"], resume_checkpoint_ts=old["head"])
    assert thread.texts() == ["a", "saw 1", "b", "saw 3", "d", "saw 5"]


def test_a_new_message_shows_though_an_earlier_one_without_an_id_reads_the_same(host, saver):
    thread = host("delta_colour")
    say(graphs.delta_echo.compile(saver), "yes", durability="exit")
    thread.say("yes")
    assert thread.texts() == ["yes", "yes", "yes", "did first"]
