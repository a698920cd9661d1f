"""Deleting from threads that real graphs wrote, which then go on."""

import random

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.graph import MessagesState
from langgraph.types import Command, interrupt

from tests.support import graphs, pausing
from tests.support.api import said, set_flag
from tests.support.graphs import DeltaState, Scripted, T, at, calls, say, weather
from tests.support.rows import all_rows, tables_with
from workflows.flags import Flag

SECRET = "Say my password is Zanzibar"
ECHOES = {"plain": graphs.echo, "delta": graphs.delta_echo, "nested": pausing.chain(graphs.echo.compile())}
every_echo = pytest.mark.parametrize("builder", ECHOES.values(), ids=ECHOES)
every_durability = pytest.mark.parametrize("durability", ["sync", "exit"])


def contents(state):
    return [each.content for each in state["messages"]]


@every_echo
@every_durability
@pytest.mark.parametrize("secret_first", [True, False])
def test_its_branches_go_and_the_others_go_on(api, saver, erase, builder, durability, secret_first):
    graph = builder.compile(saver)
    say(graph, "Say 1", durability=durability)
    fork, heads = graph.get_state(T).config, {}
    for text in [SECRET, "Say 2"] if secret_first else ["Say 2", SECRET]:
        say(graph, text, fork if heads else T, durability=durability)
        heads[text] = graph.get_state(T).config
    for text in ("Say below", "Say beside"):
        say(graph, text, heads[SECRET], durability=durability)
    thread = api.thread()
    other = heads["Say 2"]["configurable"]["checkpoint_id"]
    before = [(each["message_id"], each["content"]) for each in thread.messages(head=other)]

    erase(thread, thread.message(SECRET))

    assert [(each["message_id"], each["content"]) for each in thread.messages()] == before
    assert len(thread.get("tree/")["nodes"]) == 4
    assert tables_with("beside") == set()
    assert contents(say(graph, "Say 3", durability=durability)) == ["Say 1", "1", "Say 2", "2", "Say 3", "3"]


@every_echo
@pytest.mark.parametrize("secret", [SECRET, "Zanziba"], ids=["long", "short"])
def test_a_first_message_goes_though_its_edit_forks_from_its_input(api, saver, erase, builder, secret):
    graph = builder.compile(saver)
    say(graph, secret)
    thread = api.thread()
    first = thread.message(secret)
    say(graph, "Say 1", at(first["parent_ts"]))
    assert "Workflow" in erase(thread, first, "zanziba")
    assert thread.get()["title"] == "Say 1"
    assert contents(say(graph, "Say 2")) == thread.texts() == ["Say 1", "1", "Say 2", "2"]


@every_durability
@pytest.mark.parametrize("create", [create_agent, create_deep_agent])
def test_the_earlier_messages_of_its_turn_stay(api, new_saver, erase, create, durability):
    replies = [AIMessage("Hello"), calls(("weather", {"city": "Oslo"})), AIMessage("Go to Zanzibar")]
    agent = create(Scripted(replies=replies), [weather], checkpointer=new_saver())
    for text in ("Hi", "Weather?", "Thanks"):
        say(agent, text, durability=durability)
    thread = api.thread()
    before = thread.messages()[:5]
    erase(thread, thread.message("Go to Zanzibar"))
    assert thread.messages() == before
    assert contents(say(agent, "Again", durability=durability)) == thread.texts()
    assert thread.texts() == ["Hi", "Hello", "Weather?", "", "Sun in Oslo", "Again", "Done."]
    assert tables_with("zanzibar") == set()


@every_echo
@every_durability
@pytest.mark.parametrize("earlier", [[], ["Say 0"]], ids=["first turn", "later turn"])
def test_an_input_of_several_messages_is_cut_in_two(api, saver, erase, builder, durability, earlier):
    graph = builder.compile(saver)
    for text in earlier:
        say(graph, text, durability=durability)
    graph.invoke({"messages": [("system", "Be brief"), ("user", SECRET)]}, T, durability=durability)
    thread = api.thread()
    kept = thread.texts()[:-2]
    erase(thread, thread.message(SECRET))
    assert thread.texts() == kept
    assert contents(say(graph, "Say 1", durability=durability)) == [*kept, "Say 1", "1"]


def test_a_cut_turn_keeps_its_place_and_only_its_own_files(api, saver, erase):
    def writing(name, reply):
        return [calls(("write_file", {"file_path": name, "content": "text"})), AIMessage(reply)]

    replies = [*writing("/a", "One"), *writing("/b", "Two"), AIMessage("Zanzibar it is"), AIMessage("Three")]
    agent = create_deep_agent(Scripted(replies=replies), checkpointer=saver)
    say(agent, "First", durability="exit")
    fork = agent.get_state(T).config
    say(agent, "Second", durability="exit")
    second = agent.get_state(T).config
    say(agent, "Other", fork, durability="exit")
    cut, thread = agent.get_state(T).config, api.thread()
    reply = thread.message("Zanzibar it is")
    say(agent, "Third", second, durability="exit")

    erase(thread, reply)

    newest, rest = agent.get_state(T).values, agent.get_state(cut).values
    assert (contents(newest)[-1], sorted(newest["files"])) == ("Three", ["/a", "/b"])
    assert (contents(rest)[-2:], sorted(rest["files"])) == (["One", "Other"], ["/a"])


def test_a_cut_checkpoint_says_nothing_of_what_runs_next(api, delete):
    thread = api.create()
    thread.put("1", None, {"messages": said("a"), "n": 1})
    routing = {"jump_to": "tools", "branch:to:tools": None}
    thread.put("2", "1", {"messages": said("a", "b", SECRET), "n": 1, **routing})
    delete(thread, thread.message(SECRET))
    assert thread.values("2") == {"messages": said("a", "b"), "n": 1}


def test_a_turn_can_be_cut_past_the_quota(api, saver, erase, settings):
    graph = graphs.echo.compile(saver)
    for text in ("Say 1", "Say 2"):
        say(graph, text, durability="exit")
    graph.invoke({"messages": [("system", "Be brief"), ("user", SECRET)]}, T, durability="exit")
    settings.THREADFOLD_QUOTA_BYTES = 1
    thread = api.thread()
    erase(thread, thread.message(SECRET))
    assert thread.texts()[-1] == "Be brief"
    thread.put("next", None, {}, 413)


def test_replays_rewrites_and_summaries_of_it_go(api, saver, erase):
    graph = graphs.echo.compile(saver)
    say(graph, "Say 1")
    fork = graph.get_state(T).config
    for config in (T, fork):
        graph.invoke({"messages": [HumanMessage(SECRET, id="s")]}, config)
    graph.update_state(T, {"messages": [HumanMessage("Zanzibar, reworded", id="s")]})
    summary = HumanMessage("They named Zanzibar", additional_kwargs={"lc_source": "summarization"})
    graph.update_state(T, {"messages": [RemoveMessage("__remove_all__"), summary]})
    thread = api.thread()
    erase(thread, thread.message("Zanzibar, reworded"))
    assert graph.get_state(T).config == fork


@pytest.mark.parametrize("builder", [graphs.echo, graphs.delta_echo], ids=["plain", "delta"])
def test_an_edit_in_place_stays(api, saver, erase, delete, builder):
    graph = builder.compile(saver, interrupt_before=["agent"])
    graph.invoke({"messages": [HumanMessage(SECRET, id="s")]}, T)
    thread = api.thread()
    original = thread.message(SECRET)
    graph.update_state(T, {"messages": [HumanMessage("Say 1", id="s")]})
    if builder is graphs.delta_echo:
        before = all_rows()
        refusal = delete(thread, original, 409)
        assert (refusal["code"], "DeltaChannel" in refusal["detail"]) == ("not_deletable", True)
        assert all_rows() == before
    else:
        erase(thread, original)
    assert contents(graph.invoke(None, T)) == ["Say 1", "1"]


def test_the_steps_before_an_edit_in_place_stay(api, saver, erase):
    graph = pausing.chain(lambda _: {}, lambda _: {}).compile(saver)
    say(graph, "Start")
    before = list(graph.get_state_history(T))
    graph.invoke({"messages": [HumanMessage(SECRET, id="s")]}, T)
    thread = api.thread()
    original = thread.message(SECRET)
    graph.update_state(T, {"messages": [HumanMessage("Say 1", id="s")]})
    erase(thread, original)
    assert list(graph.get_state_history(T))[-len(before) :] == before
    assert thread.texts() == ["Start", "Say 1"]


@pytest.mark.parametrize("flag", [Flag.INCREMENTAL, Flag.WRITE_INCREMENTAL_ONLY])
def test_legacy_rows_and_metadata_go(api, saver, erase, flag):
    set_flag(flag, False)
    graph = graphs.echo.compile(saver)
    say(graph, "Say 1")
    say(graph, SECRET, {**T, "metadata": {"topic": "Zanzibar"}})
    thread = api.thread()
    assert erase(thread, thread.message(SECRET)) >= {"LegacyCheckpoint", "CheckpointHeader", "SearchState"}
    assert contents(say(graph, "Say 2")) == ["Say 1", "1", "Say 2", "2"]


def test_its_chunks_go_and_shared_ones_stay(api, saver, erase):
    page = random.Random(0).randbytes(60_000).hex()
    graph = graphs.echo.compile(saver)
    say(graph, page)
    say(graph, f"{page} Zanzibar {page[::-1]}")
    thread = api.thread()
    assert "CheckpointChunk" in erase(thread, thread.messages()[2])
    assert thread.texts() == [page, page]


@every_durability
@pytest.mark.parametrize("name", ["colour", "delta_colour", "nested_colour", "remembering_colour"])
def test_the_answer_that_led_to_it_goes(api, saver, erase, name, durability):
    graph = getattr(pausing, name).compile(saver)
    say(graph, "Start", durability=durability)
    graph.invoke(Command(resume="Zanzibar"), T, durability=durability)
    thread = api.thread()
    kept = thread.texts()[:-1]
    erase(thread, thread.messages()[-1])
    assert thread.texts() == kept
    say(graph, "Again", durability=durability)
    assert contents(graph.invoke(Command(resume="red"), T))[-1] == "did colour:red"


@every_durability
def test_a_subgraph_with_a_memory_forgets_it(api, saver, erase, durability):
    graph = pausing.chain(graphs.echo.compile(checkpointer=True)).compile(saver)
    for text in ("Say 1", SECRET):
        say(graph, text, durability=durability)
    thread = api.thread()
    erase(thread, thread.message(SECRET))
    assert contents(say(graph, "Say 2")) == ["Say 1", "1", "Say 2", "2"]


@pytest.mark.parametrize("returned", [slice(-1, None), slice(None)], ids=["its reply", "all it remembers"])
def test_it_refuses_when_that_memory_has_reached_another_branch(api, saver, delete, returned):
    inner = graphs.echo.compile(checkpointer=True)
    graph = pausing.chain(lambda state: {"messages": inner.invoke(state)["messages"][returned]}).compile(
        saver
    )
    say(graph, "Say 1")
    fork = graph.get_state(T).config
    say(graph, SECRET)
    thread = api.thread()
    secret = thread.message(SECRET)
    say(graph, "Say 2", fork)
    before = all_rows()
    refusal = delete(thread, secret, 409)
    assert (refusal["code"], "its memory" in refusal["detail"]) == ("not_deletable", True)
    assert all_rows() == before
    delete(thread, thread.message("Say 2"))
    delete(thread, secret)
    assert (thread.texts(), tables_with("zanzibar")) == (["Say 1", "1"], set())


def test_it_refuses_when_an_earlier_message_came_with_the_words(api, delete, erase):
    thread = api.create()
    thread.put("1", None, {"messages": said("Where to?"), "draft": "Fly to Zanzibar"})
    thread.put("2", "1", {"messages": said("Where to?", "Fly to Zanzibar")})
    question, reply = thread.messages()
    before = all_rows()
    assert "words in 'draft'" in delete(thread, reply, 409)["detail"]
    assert all_rows() == before
    erase(thread, question)


def test_steps_that_held_the_words_before_they_were_a_message_go(api, saver, erase):
    class State(MessagesState):
        draft: str

    nodes = [
        lambda _: {"draft": "Fly to Zanzibar"},
        lambda _: {},
        lambda s: {"messages": [AIMessage(s["draft"])]},
    ]
    say(pausing.chain(*nodes, state=State).compile(saver), "Where to?")
    thread = api.thread()
    erase(thread, thread.message("Fly to Zanzibar"))
    assert thread.texts() == ["Where to?"]


@every_durability
@pytest.mark.parametrize("state", [MessagesState, DeltaState], ids=["plain", "delta"])
def test_words_that_were_stored_before_the_user_typed_them_stay(api, saver, delete, state, durability):
    class State(state):
        code: str

    nodes = [lambda _: {"code": "for _ in (): continue"}, lambda _: {"messages": [AIMessage("Done", id="d")]}]
    graph = pausing.chain(*nodes, lambda _: {}, state=State).compile(saver)
    graph.invoke({"messages": [HumanMessage("Write a loop", id="w")]}, T, durability=durability)
    before = list(graph.get_state_history(T))
    say(graph, "continue", durability=durability)
    thread = api.thread()
    delete(thread, thread.message("continue"))
    assert list(graph.get_state_history(T)) == before


def test_a_message_with_the_same_id_and_words_on_another_branch_stays(api, delete):
    thread = api.create()
    thread.put("1", None, {"messages": said("Where to?")})
    for city in ("Oslo", "Rome"):
        thread.put(city, "1", {"messages": said("Where to?", city)})
        thread.put(f"{city} 2", city, {"messages": said("Where to?", city, "Yes please")})
    delete(thread, thread.message("Yes please"))
    assert thread.texts() == ["Where to?", "Rome"]
    assert thread.texts(head="Oslo 2") == ["Where to?", "Oslo", "Yes please"]


def test_without_an_id_the_first_message_that_the_checkpoint_added_goes(api):
    thread = api.create()
    thread.put("1", None, {"messages": said("a", "b")})
    for name in ("2", "3"):
        thread.put(name, str(int(name) - 1), {"messages": said("a", "b", "c", "d")})
    path, before = f"{thread.path}branches/", all_rows()
    assert "added no message" in api.call("DELETE", path, status=404, thread_ts="3")["detail"]
    assert all_rows() == before
    api.call("DELETE", path, status=204, thread_ts="2")
    assert thread.texts() == ["a", "b"]


def test_an_answer_that_became_a_users_message_goes_from_the_reply_that_asked(api, saver, erase):
    nodes = [
        lambda _: {"messages": [AIMessage("Where to?")]},
        lambda _: {"messages": [HumanMessage(interrupt("Where to?"))]},
    ]
    graph = pausing.chain(*nodes).compile(saver)
    say(graph, "Start")
    graph.invoke(Command(resume=SECRET), T)
    thread = api.thread()
    erase(thread, thread.message(SECRET))
    assert thread.texts() == ["Start", "Where to?"]


@every_durability
@pytest.mark.parametrize("state", [MessagesState, DeltaState], ids=["plain", "delta"])
def test_deleting_the_last_reply_keeps_what_earlier_steps_stored(api, saver, erase, state, durability):
    class State(state):
        booking: str

    nodes = [
        lambda _: {"booking": "LH 441", "messages": [AIMessage("Booked")]},
        lambda _: {"messages": [AIMessage("Enjoy Zanzibar")]},
    ]
    graph = pausing.chain(*nodes, state=State).compile(saver)
    say(graph, "Book it", durability=durability)
    thread = api.thread()
    erase(thread, thread.message("Enjoy Zanzibar"))
    values = graph.get_state(T).values
    assert (contents(values), values["booking"]) == (["Book it", "Booked"], "LH 441")


def test_files_that_a_turn_wrote_stay_with_their_call_and_never_outlast_it(api, saver, erase, delete):
    writing = calls(("write_file", {"file_path": "/a", "content": "Timbuktu"}))
    replies = [AIMessage("Hello"), writing, AIMessage("Go to Zanzibar")]
    agent = create_deep_agent(Scripted(replies=replies), checkpointer=saver)
    for text in ("Hi", "Write it"):
        say(agent, text, durability="exit")
    thread, before = api.thread(), all_rows()
    assert "changed 'files'" in delete(thread, thread.messages()[3], 409)["detail"]
    assert all_rows() == before
    erase(thread, thread.message("Go to Zanzibar"))
    assert list(agent.get_state(T).values["files"]) == ["/a"]
    erase(thread, thread.message("Write it"), "Timbuktu")


def test_a_copy_of_the_reply_in_its_own_checkpoint_is_refused(api, delete):
    thread = api.create()
    thread.put("1", None, {"messages": said("Where to?", "Fly to Zanzibar"), "answer": "Fly to Zanzibar"})
    assert "words in 'answer'" in delete(thread, thread.message("Fly to Zanzibar"), 409)["detail"]


def test_a_short_text_is_refused_where_it_is_a_copy_and_not_where_it_is_chance(api, delete):
    cases = [
        ("PIN 973", "PIN 973", 409),
        ("PIN 973", {"notes": ["They said: PIN 973."]}, 409),
        ("PIN 973", '{"note": "First\\nPIN 973"}', 409),
        ("973", ["973"], 409),
        ("PIN 973", "SPIN 9731", 204),
        ("yes", "Say yes with your eyes", 204),
        ("2026", "2026-01-31", 204),
        ("name", {"name": "Ann"}, 204),
    ]
    for text, other, status in cases:
        thread = api.create(title="Title")
        thread.put("1", None, {"messages": said("Which?"), "other": other})
        thread.put("2", "1", {"messages": said("Which?", text), "other": other})
        delete(thread, thread.message(text), status)
