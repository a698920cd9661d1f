import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.messages import AIMessage

from tests.support.api import command, texts
from tests.support.graphs import Scripted, T, calls, say, weather


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("create", [create_agent, create_deep_agent])
def test_its_messages_and_forks_show(new_saver, api, client, create, durability):
    replies = [calls(("weather", {"city": "Oslo"})), *map(AIMessage, ["Sunny.", "Old reply", "New reply"])]
    agent = create(Scripted(replies=replies), [weather], checkpointer=new_saver())
    say(agent, "Weather?", durability=durability)
    fork = agent.get_state(T).config
    say(agent, "Old", durability=durability)
    result = say(agent, "New", fork, durability=durability)

    thread = api.thread()
    expected = ["Weather?", "", "Sun in Oslo", "Sunny.", "New", "New reply"]
    assert [each.content for each in result["messages"]] == expected
    assert agent.get_state(T).values["messages"] == result["messages"]
    for _ in range(2):
        assert thread.texts() == expected
        assert [texts(each["messages"]) for each in thread.branches(thread.message("New"))] == [
            ["Old", "Old reply"]
        ]
        command("reindex")
    client.force_login(api.user)
    page = client.get(f"/workflows/{thread.id}/").text
    assert "Sun in Oslo" in page
    assert "2 / 2" in page
