"""The list and the search inside a conversation find the same."""

import json

import pytest
from deepagents import create_deep_agent
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, MessagesState, StateGraph

from chat.models import Run
from chat.search.batches import batches_by_size
from tests.support.api import said
from tests.support.graphs import Scripted, T, calls, say, weather
from workflows.models import Workflow
from workflows.search import finding, index

# A text, a query that finds it, and what is marked.
FOUND = [
    ("Über uns", "über", ["Über"]),
    ("Café Zürich", "CAFE zurich", ["Café", "Zürich"]),
    ("the re\u0301sume\u0301 is late", "résumé", ["re\u0301sume\u0301"]),
    ("Große Straße nach Łódź", "strasse lodz", ["Straße", "Łódź"]),
    ("ΟΔΥΣΣΕΥΣ", "Οδυσσεύς", ["ΟΔΥΣΣΕΥΣ"]),
    ("It’s “fine”", 'it\'s "fine"', ["It", "s", "fine"]),
    ("This is it. The **total price** is 5", "total price is", ["total", "price", "is"]),
    ("un**believ**able", "unbelievable", ["unbelievable"]),
    ("price*quantity", "quantity", ["quantity"]),
    ("The cancellation", "cancel", ["cancel"]),
    ("我想预订**去北京**的机票", "预订去北京", ["预订去北京"]),
    ("订单ABC123已取消", "abc123 消", ["ABC123", "消"]),
    ("東京のホテルをガイドする", "ﾎﾃﾙ ｶﾞｲﾄﾞ", ["ホテル", "ガイド"]),
    ("서울에서 만나요", "서울", ["서울"]),
    ("हिन्दी भाषा", "भाषा", ["भाषा"]),
    ("Well done 👍️", "👍", ["👍"]),
    (json.dumps({"guest": "Müller", "note": "one\nzebra"}), "muller zebra", ["Müller", "zebra"]),
]


def listed(api, query):
    return [each["id"] for each in api.get("workflows/", q=query)["results"]]


def hits(thread, query):
    return thread.get("search/", q=query)["results"]


def marked(hit):
    return [piece["text"].rstrip("\ufe0f") for piece in hit["passage"] if piece["marked"]]


def test_spelling_makes_no_difference(api):
    for number, (text, query, marks) in enumerate(FOUND):
        thread = api.create(title="-", thread_id=str(number))
        thread.put("1", None, {"messages": said(text)})
        assert listed(api, query) == [thread.id], query
        assert [marked(hit) for hit in hits(thread, query)] == [marks], query
    for query in ("北京预订", "ホテルをカイト", "über cafe", "21", "ca"):
        assert listed(api, query) == [], query


def test_tools_and_other_branches_are_found(api):
    thread = api.create(title="Trip")
    call = {"id": "c", "name": "get_booking", "args": {"city": "Tromsø"}}
    first = [
        *said("Where to?"),
        {"id": "a", "role": "assistant", "content": "", "tool_calls": [call]},
        {"id": "r", "role": "tool", "tool_call_id": "c", "content": '{"code": "ZFA04Y", "price": 1.50}'},
    ]
    thread.put("1", None, {"messages": first[:1]})
    thread.put("2", "1", {"messages": first})
    thread.put("3", "1", {"messages": said("Where to?", "Nowhere")})

    def places(query):
        return [(hit["message_id"], hit["head"]) for hit in hits(thread, query)]

    for query in ("get_booking", "tromso", "zfa04y 1.50", "trip nowhere ZFA04Y"):
        assert listed(api, query) == [thread.id], query
    assert places("get_booking") == places("tromso") == [("a", "2")]
    assert places("zfa04y 1.50") == places("FA04") == [("r", "2")]
    assert places("trip nowhere ZFA04Y") == [("r", "2"), ("Nowhere", "3")]
    assert places("nowhere elephant") == []


def test_a_text_that_was_rewritten_is_found_where_it_stood(api):
    thread = api.create(title="-")
    question, reply = said("Ask", "A long answer")
    thread.put("1", None, {"messages": [question, reply]})
    assert listed(api, "long") == [thread.id]
    thread.put("2", "1", {"messages": [question, {**reply, "content": "[cleared]"}]})
    assert listed(api, "cleared") == listed(api, "long") == [thread.id]
    assert [hit["head"] for hit in (*hits(thread, "long"), *hits(thread, "cleared"))] == ["1", "2"]


def test_an_error_is_found_though_no_checkpoint_follows_it(api, new_saver):
    causes = ["Quota exhausted", "Gateway melted"]

    def fail(state):
        raise RuntimeError(causes.pop(0))

    inner = StateGraph(MessagesState).add_node(fail).add_edge(START, "fail").compile()
    outer = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner")
    graph, config = outer.compile(checkpointer=new_saver()), {"configurable": {"thread_id": "t"}}
    for given, word in (({"messages": [HumanMessage("Go")]}, "exhausted"), (None, "melted")):
        with pytest.raises(RuntimeError):
            graph.invoke(given, config)
        assert listed(api, word) == [api.thread().id]
        [hit] = hits(api.thread(), word)
        assert (hit["message_type"], hit["message_id"], marked(hit)) == ("error", None, [word])


def test_a_subagents_messages_are_found_on_the_branch_that_called_it(api, saver, client):
    replies = [
        AIMessage("Hello."),
        calls(("task", {"description": "Look outside", "subagent_type": "general-purpose"})),
        calls(("weather", {"city": "Tromsø"})),
        *map(AIMessage, ["It is bright.", "Go out.", "Another way."]),
    ]
    agent = create_deep_agent(Scripted(replies=replies), [weather], checkpointer=saver)
    say(agent, "Hi")
    thread, fork = api.thread(), agent.get_state(T).config
    assert listed(api, "tromso") == []
    say(agent, "Weather?")
    called = thread.get("messages/")["head"]
    say(agent, "Other", fork)

    assert listed(api, "sun tromso") == [thread.id]
    found = hits(thread, "tromso")
    assert [(hit["message_type"], hit["head"]) for hit in found] == [("agent", called), ("tool", called)]
    assert all(hit["subgraph"]["checkpoint_ns"].startswith("tools:") for hit in found)
    client.force_login(api.user)
    page = client.get(f"/workflows/{thread.id}/search/best/?q=sun", follow=True)
    assert "inside general-purpose</span> <mark>Sun</mark> in Tromsø" in page.text
    assert "Go out." in page.text
    assert "Sun in Tromsø" in client.get(page.context["shown_hit"].step_href).text


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_calls_that_share_a_namespace_each_lead_to_their_own_branch(api, saver, durability):
    def think(state):
        return {"messages": [AIMessage(f"Pondering {state['messages'][-1].content}")]}

    inner = StateGraph(MessagesState).add_node(think).add_edge(START, "think").compile(checkpointer=True)

    def ask(state):
        inner.invoke({"messages": [HumanMessage(state["messages"][-1].content)]})
        return {"messages": [AIMessage("Done")]}

    graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile(saver)
    say(graph, "start", durability=durability)
    thread, fork, heads = api.thread(), graph.get_state(T).config, {}
    for fruit in ("apples", "pears"):
        say(graph, fruit, fork, durability=durability)
        heads[fruit] = thread.get("messages/")["head"]
    for fruit, head in heads.items():
        assert [hit["head"] for hit in hits(thread, f"pondering {fruit}")] == [head]


@pytest.mark.parametrize("incremental", [True, False], ids=["blobs", "legacy"])
def test_a_subgraph_is_found_as_it_works_and_repeats_no_message(api, incremental):
    thread = api.create(title="-")
    Workflow.objects.update(incremental=incremental)
    thread.put("1", None, {"messages": said("shared")})
    for step, texts in enumerate((["shared"], ["shared", "inner"], ["shared", "inner", "deeper"]), 2):
        parent = str(step - 1) if step > 2 else None
        thread.put(str(step), parent, {"messages": said(*texts)}, checkpoint_ns="helper:1")
        assert listed(api, texts[-1]) == [thread.id]
    assert [hit["subgraph"] for hit in (*hits(thread, "shared"), *hits(thread, "inner"))] == [
        None,
        {"checkpoint_ns": "helper:1", "thread_ts": "3"},
    ]
    Workflow.objects.get().blobs.filter(header__thread_ts="4").update(data=b"\xff")
    assert len(hits(thread, "inner")) == 1


def test_a_passage_has_no_markdown(api):
    thread = api.create(title="-")
    thread.put("1", None, {"messages": said("# Plan\n## Use **C#** and `F#` now")})
    [hit] = hits(thread, "use")
    assert "".join(piece["text"] for piece in hit["passage"]).strip() == "Plan Use C# and F# now"


def test_a_question_and_a_runs_error_are_found(api):
    thread = api.create(title="-")
    thread.say("Help me choose")
    Run.objects.update(error="The provider is overloaded.")
    label = thread.messages()[-1]["clarification"]["options"][1]["label"]
    assert listed(api, label) == listed(api, "overloaded") == [thread.id]
    assert [hit["message_type"] for hit in (*hits(thread, label), *hits(thread, "overloaded"))] == [
        "agent",
        "error",
    ]


def test_a_damaged_message_hides_only_itself(api):
    thread = api.create(title="-")
    thread.put("1", None, {"messages": said("sound")})
    thread.put("2", "1", {"messages": said("sound", "damaged")})
    api.user.threadfold_workflows.get().blobs.filter(header__thread_ts="2").update(data=b"\xff")
    assert listed(api, "sound") == [thread.id]
    assert len(hits(thread, "sound")) == 1


@pytest.mark.postgres
def test_a_match_in_the_title_comes_first(api):
    titles = ["Café 42", "The 42 cafés of Oslo", "Decafe 42", "Café 421", "Other"]  # the least recent first
    for title in titles:
        api.create(title=title).put("1", None, {"messages": said("Meet at cafe 42")})
    found = finding.find(Workflow.objects.all(), "CAFE 42", {}).workflows
    assert [each.title for each in found] == [*titles[:2], *reversed(titles[2:])]


def test_only_the_start_of_a_huge_text_is_searched_and_it_is_not_opened_as_json(api, settings):
    settings.THREADFOLD_MAX_TEXT_LENGTH = 100
    thread = api.create(title="Title")
    huge = json.dumps({"first": "Müller", "filler": "x" * 100, "last": "zebra"})
    thread.put("1", None, {"messages": said(huge, "After")})
    for query, is_found in {"first": True, "after": True, "zebra": False, "muller": False}.items():
        assert bool(listed(api, query)) == bool(thread.get("search/", q=query)["results"]) == is_found


def test_a_workflow_stops_gaining_words_at_the_limit(api, monkeypatch):
    monkeypatch.setattr(index, "MOST_WORDS", 3)
    thread = api.create(thread_id="t", title="t")
    thread.put("1", None, {"messages": said("one two", "three")})
    assert (listed(api, "two"), listed(api, "three")) == ([thread.id], [])
    thread.put("2", "1", {"messages": said("one two", "three", "four")})
    assert listed(api, "four") == []


def test_a_batch_ends_at_its_length_or_before_a_checkpoint_that_would_not_fit():
    huge = 100 * 2**20
    sized = [("a", 1, huge), ("b", 1, huge), ("c", 2, huge), *((name, 3, 10) for name in "def")]
    assert list(map("".join, batches_by_size(sized, 3))) == ["ab", "cde", "f"]
