"""Projects with the traits of LangChain's templates run unchanged. `test_end_users` has a fourth."""

from tests.chat.sdk.conftest import hosting, said, texts


@hosting("weather")
def test_a_context_has_its_defaults_and_drops_unknown_keys(sdk, api, thread):
    assert texts(sdk.runs.wait(thread, "agent", input=said("Warm?")))[-1] == "It will be 20 Celsius."
    config = {"configurable": {"unit": "Kelvin", "unknown": 1}}
    assert (
        texts(sdk.runs.wait(thread, "agent", input=said("Warm?"), config=config))[-1]
        == "It will be 20 Kelvin."
    )
    assert list(sdk.assistants.get_schemas("agent")["context_schema"]["properties"]) == ["unit"]

    page = api.create(agent="agent")
    page.post("messages/", {"content": "Warm?"}, 200, wait="true")
    assert page.texts()[-1] == "It will be 20 Celsius."


@hosting("notebook")
def test_a_graph_and_the_routes_share_a_store_with_semantic_search(sdk):
    for text in ("I like tea", "I have a cat"):
        sdk.runs.wait(None, "agent", input=said(text), context={"user_id": "u"})
    answer = sdk.runs.wait(None, "agent", input=said("Which drink?"), context={"user_id": "u"})
    assert texts(answer)[-1] == "I like tea"
    best = sdk.store.search_items(["memories", "u"], query="pet")["items"][0]
    assert best["value"] == {"content": "I have a cat"}
    assert best["score"] > 0.9


@hosting("shout")
def test_a_graph_needs_no_messages(sdk, thread):
    assert sdk.runs.wait(thread, "agent", input={"text": "hi"}, context={"ending": "!"}) == {"text": "HI!"}
    assert sdk.threads.get(thread)["values"] == {"text": "HI!"}
