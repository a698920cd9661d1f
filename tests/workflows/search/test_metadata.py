from typing import TypedDict

from langgraph.graph import START, StateGraph

from workflows.models import SearchState


class State(TypedDict):
    n: int


def run(saver, thread_id, metadata=None, **configurable):
    graph = StateGraph(State).add_node("count", lambda state: {"n": 1}).add_edge(START, "count")
    config = {"configurable": {"thread_id": thread_id, **configurable}, "metadata": metadata or {}}
    graph.compile(checkpointer=saver).invoke({"n": 0}, config)


def having(api, **values):
    query = {f"metadata.{key}": value for key, value in values.items()}
    return sorted(each["thread_id"] for each in api.get("workflows/", **query)["results"])


def test_a_configs_plain_values_are_metadata_and_filter_the_list(api, new_saver):
    saver = new_saver()
    run(saver, "a", {"tier": 2, "ls_provider": "x"}, user_id="u-17", beta=True, nested={"no": 1})
    run(saver, "b", user_id="u-170", beta=False, odd=float("nan"))
    assert api.thread("a").get()["metadata"] == {"user_id": "u-17", "tier": 2, "beta": True}
    assert not SearchState.objects.exists()  # reading it wrote nothing
    assert having(api, user_id="u-17") == having(api, tier=2, beta="true") == ["a"]
    assert having(api, beta="false") == ["b"]
    assert having(api, user_id="u-17", beta="false") == having(api, source="loop") == []

    run(saver, "a", user_id="u-18")
    assert api.thread("a").get()["metadata"] == {"user_id": "u-18", "tier": 2, "beta": True}
    assert (having(api, user_id="u-17"), having(api, user_id="u-18")) == ([], ["a"])

    api.call("PATCH", api.thread("a").path, {"metadata": {"user_id": "posted"}})
    assert (having(api, user_id="u-18"), having(api, user_id="posted")) == ([], ["a"])


def test_a_removal_takes_its_values_along(api, saver):
    run(saver, "t", {"run_id": "first"}, kept="yes")
    run(saver, "t", {"run_id": "second"}, topic="Zanzibar")
    assert having(api, topic="Zanzibar") == ["t"]
    saver.delete_for_runs(["second"])
    assert not SearchState.objects.exists()
    assert api.thread().get()["metadata"] == {"kept": "yes"}


def test_posted_metadata_is_patched_by_key_and_any_key_filters(api):
    odd = {"0": "zero", 'a"b.c__in': "Ünï", "list": [1, {"x": None}]}
    thread = api.create(thread_id="t", metadata={"team": "red", "old": 1, **odd})
    patched = api.call("PATCH", thread.path, {"metadata": {"team": "blue", "old": None}})
    assert patched["metadata"] == thread.get()["metadata"] == {"team": "blue", **odd}
    assert api.call("PATCH", thread.path, {"title": "Same"})["metadata"] == patched["metadata"]
    assert having(api, **{"0": "zero", 'a"b.c__in': "Ünï"}) == ["t"]
    assert having(api, team="red") == []

    for bad in ([], {"a": ["\0"]}, {"\ud800": 1}, {"a": float("inf")}, {"a": "x" * 17_000}):
        assert list(api.call("PATCH", thread.path, {"metadata": bad}, 400)["fields"]) == ["metadata"]
    assert "metadata" in api.get("workflows/", 400, **{"metadata.a": "\0"})["fields"]
    assert thread.get()["metadata"] == patched["metadata"]


def test_a_workflow_is_external_only_until_it_is_given_an_agent(api, saver):
    run(saver, "t")
    assert api.call("PATCH", api.thread().path, {"title": "Renamed"})["external"] is True
    assert api.call("PATCH", api.thread().path, {"agent": "chat"})["external"] is False
