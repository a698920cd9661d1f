"""The `notes` agent, and what a failure of a user's own graph says."""

import sys
from types import SimpleNamespace

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langgraph.graph import START, MessagesState, StateGraph

from chat.agents.offline import OfflineModel


def test_the_notes_agent_saves_a_note_only_once_it_is_approved(api):
    thread = api.create(agent="notes")
    for decision, files in [("reject", {}), ("approve", {"/buy tea.md": {"content": "buy tea"}})]:
        thread.say("Note: buy tea")
        assert thread.status == "input_required"
        run = thread.say(resume={"decisions": [{"type": decision}]})
        assert (thread.status, thread.values(run["head"]).get("files", {})) == ("idle", files)
    assert thread.texts()[-1] == "`save_note` answered: Saved “buy tea”: buy tea"


def test_a_tools_failure_names_its_node_and_does_not_blame_the_provider(api, client, settings, monkeypatch):
    def book(city: str) -> str:
        """Book a hotel."""
        raise TimeoutError(f"No answer from {city}")

    graph = StateGraph(MessagesState).add_node("travel", create_agent(OfflineModel(), [book]))
    monkeypatch.setitem(sys.modules, "booking", SimpleNamespace(graph=graph.add_edge(START, "travel")))
    settings.THREADFOLD_AGENTS = "booking=booking:graph"
    thread = api.create(agent="booking")
    run = thread.say('Call book {"city": "Oslo"}')
    assert run["error"] == "The agent failed with TimeoutError: No answer from Oslo"
    client.force_login(api.user)
    assert "“travel › tools”" in client.get(f"/workflows/{thread.id}/").text


def test_the_offline_model_reads_a_long_line_in_one_pass():
    """With a pattern that backtracks, this takes hours, and holds up every thread meanwhile."""
    model = OfflineModel(tool_names=["f"])
    for text in ("Call f" + " " * 2_000_000 + "x", "Call " + "{" * 2_000_000):
        assert model.invoke([HumanMessage(text)]).tool_calls == []
    calls = model.invoke([HumanMessage('call f{"a": 1} \r\nCall f\r\nCall f now')]).tool_calls
    assert [each["args"] for each in calls] == [{"a": 1}, {}]
