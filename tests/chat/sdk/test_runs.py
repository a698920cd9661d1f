"""Runs and streams through the Python SDK and `RemoteGraph`, in the server's threads and in a worker."""

import asyncio

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteException, RemoteGraph
from langgraph.types import Command
from langgraph_sdk import get_client, get_sync_client
from langgraph_sdk.errors import ConflictError, NotFoundError

from tests.chat.sdk.conftest import said, texts
from tests.support.api import eventually

pytestmark = pytest.mark.postgres


@pytest.fixture(params=["threads", pytest.param("worker", marks=pytest.mark.slow)])
def sdk_url(request, url, project):
    server = url if request.param == "threads" else request.getfixturevalue("server_with_worker")
    return f"{server}/api/langgraph"


def tokens(parts):
    return "".join(part.data[0]["content"] for part in parts if part.event == "messages")


def read_until(stream, text):
    parts = []
    while tokens(parts) != text:
        parts.append(next(stream))
    return parts


def status(sdk, thread, run_id):
    return sdk.runs.get(thread, run_id)["status"]


def test_a_turn_streams_and_is_the_same_conversation_on_the_rest_api(sdk, api, thread):
    created = []
    modes = ["values", "messages-tuple", "updates", "custom"]
    parts = list(
        sdk.runs.stream(thread, "echo", input=said("hi"), stream_mode=modes, on_run_created=created.append)
    )

    [run] = sdk.runs.list(thread)
    assert created == [{"run_id": run["run_id"], "thread_id": thread}]
    assert parts[0][:2] == ("metadata", {"run_id": run["run_id"], "attempt": 1})
    assert [part.event for part in parts[1:]] == ["values", "custom", *["messages"] * 4, "updates", "values"]
    assert tokens(parts) == "You said hi"
    assert texts(parts[-1].data) == ["hi", "You said hi"]
    assert (run["status"], run["assistant_id"]) == ("success", sdk.assistants.get("echo")["assistant_id"])

    api.thread(thread).post("messages/", {"content": "there"}, 200, wait="true")
    assert texts(sdk.runs.wait(thread, "echo", input=said("again")))[1::2] == [
        f"You said {text}" for text in ("hi", "there", "again")
    ]
    assert len(sdk.runs.list(thread)) == 3
    assert sdk.runs.list(thread, limit=1, offset=2, select=["run_id"]) == [{"run_id": run["run_id"]}]
    assert sdk.runs.list(thread, status="error") == []


@pytest.mark.parametrize(
    ("graph", "mode", "subgraphs", "expected"),
    [
        ("echo", "messages", False, {"messages/metadata", "messages/partial"}),
        ("tools", "messages", False, {"messages/metadata", "messages/complete"}),
        ("echo", "checkpoints", False, {"checkpoints"}),
        ("echo", "tasks", False, {"tasks"}),
        ("echo", "debug", False, {"debug"}),
        ("echo", ["events", "values"], False, {"events", "values"}),
        ("tools", "tools", False, {"tools"}),
        ("nested", "updates", False, {"updates"}),
        ("nested", "messages-tuple", False, {"messages"}),
        ("nested", "values", True, {"values", "values|inner"}),
    ],
)
def test_stream_modes(sdk, thread, graph, mode, subgraphs, expected):
    config = {"configurable": {"api_key": "sk-very-secret", "github_token": "gh-very-secret"}}
    parts = list(
        sdk.runs.stream(
            thread, graph, input=said("hi"), config=config, stream_mode=mode, stream_subgraphs=subgraphs
        )
    )
    assert {part.event.partition(":")[0] for part in parts[1:]} == expected
    assert "very-secret" not in str(parts)
    if "messages/partial" in expected:
        assert [part.data[0]["content"] for part in parts[2:5]] == ["You ", "You said ", "You said hi"]


@pytest.mark.parametrize("graph", ["approval", "nested"])
@pytest.mark.parametrize("with_checkpoint", [False, True])
def test_an_interrupt_is_answered(sdk, thread, graph, with_checkpoint):
    parts = list(sdk.runs.stream(thread, graph, input=said("Pay"), stream_mode=["values", "updates"]))
    asked = {
        part.event: part.data["__interrupt__"][0]["value"] for part in parts if "__interrupt__" in part.data
    }
    assert asked == {"values": "May I pay?", "updates": "May I pay?"}
    state, waiting = sdk.threads.get_state(thread), sdk.threads.get(thread)
    assert waiting["status"] == "interrupted"
    assert waiting["interrupts"] == {state["tasks"][0]["id"]: state["interrupts"]}

    checkpoint = state["checkpoint"] if with_checkpoint else None
    done = sdk.runs.wait(thread, graph, command={"resume": False}, checkpoint=checkpoint)
    assert texts(done) == ["Pay", "the answer False", "You said the answer False"]
    assert sdk.threads.get(thread)["status"] == "idle"


def test_an_interrupt_is_answered_after_an_edit_of_the_state(sdk, thread):
    sdk.runs.wait(thread, "approval", input=said("Pay"))
    sdk.threads.update_state(thread, said("Pay twice"))
    done = sdk.runs.wait(thread, "approval", command={"resume": "no"})
    assert texts(done) == ["Pay", "Pay twice", "the answer no", "You said the answer no"]


def test_parallel_interrupts_stay_open_through_an_edit(sdk, thread):
    sdk.runs.wait(thread, "parallel", input={"log": []})
    sdk.threads.update_state(thread, {"log": ["!"]})
    answers = {each["id"]: each["value"].upper() for each in sdk.threads.get_state(thread)["interrupts"]}
    assert sdk.runs.wait(thread, "parallel", command={"resume": answers}) == {"log": ["!", "x=X", "y=Y"]}


def test_a_subgraph_starts_afresh_after_an_edit_around_it_and_goes_on_after_one_inside(sdk, thread):
    sdk.runs.wait(thread, "nested", input=said("Pay"))
    sdk.threads.update_state(thread, {})
    with pytest.raises(ConflictError, match="Start a run with no input"):
        sdk.runs.create(thread, "nested", command={"resume": "no"})
    sdk.runs.wait(thread, "nested")
    inner = sdk.threads.get_state(thread, subgraphs=True)["tasks"][0]["state"]["checkpoint"]
    sdk.threads.update_state(thread, said("Pay twice"), checkpoint=inner)
    assert sdk.runs.wait(thread, "nested")["__interrupt__"][0]["value"] == "May I pay?"
    done = sdk.runs.wait(thread, "nested", command={"resume": "no"})
    assert texts(done) == ["Pay", "Pay twice", "the answer no", "You said the answer no"]


def test_a_stopped_run_keeps_its_steps_whatever_its_durability(sdk, thread, tmp_path):
    text = f"wait {tmp_path / 'release'}"
    stream = sdk.runs.stream(
        thread, "echo", input=said(text), durability="exit", stream_mode="messages-tuple"
    )
    run_id = read_until(stream, "You said ")[0].data["run_id"]
    sdk.runs.cancel(thread, run_id, wait=True)
    assert texts(sdk.threads.get_state(thread)["values"]) == [text]


def test_parallel_interrupts_are_answered_one_at_a_time(sdk, thread):
    asked = {
        each["value"]: each["id"]
        for each in sdk.runs.wait(thread, "parallel", input={"log": []})["__interrupt__"]
    }
    left = sdk.runs.wait(thread, "parallel", command={"resume": {asked["x"]: 1}})["__interrupt__"]
    assert [each["value"] for each in left] == ["y"]
    assert sdk.runs.wait(thread, "parallel", command={"resume": {asked["y"]: 2}}) == {"log": ["x=1", "y=2"]}


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_breakpoints_and_commands(sdk, thread, durability):
    def log(**options):
        return "".join(sdk.runs.wait(thread, "steps", durability=durability, **options)["log"])

    assert log(input={"log": []}, interrupt_before=["b"]) == "a"
    assert sdk.threads.get_state(thread)["next"] == ["b"]
    assert log(interrupt_after="*") == "ab"
    assert log() == "abc"
    assert log(command={"update": {"log": ["!"]}, "goto": "c"}) == "abc!c"
    assert log(command={"goto": [{"node": "b", "input": {"log": []}}]}) == "abc!cbc"


def test_a_checkpoint_forks_the_conversation(sdk, api, thread):
    sdk.runs.wait(thread, "echo", input=said("one"))
    fork = sdk.threads.get_state(thread)["checkpoint"]
    sdk.runs.wait(thread, "echo", input=said("two"))
    assert texts(sdk.runs.wait(thread, "echo", input=said("three"), checkpoint=fork))[::2] == ["one", "three"]
    assert api.thread(thread).message("three")["alternative_count"] == 1


def test_a_failure(sdk, thread):
    error = list(sdk.runs.stream(thread, "echo", input=said("fail")))[-1]
    assert (error.event, error.data["error"]) == ("error", "ValueError")
    assert "No luck." in error.data["message"]
    assert sdk.threads.get(thread)["status"] == sdk.runs.list(thread)[0]["status"] == "error"
    assert "No luck." in sdk.threads.get_state(thread)["tasks"][0]["error"]
    with pytest.raises(Exception, match=r"ValueError: .*No luck"):
        sdk.runs.wait(thread, "echo", input=said("fail"))


def test_a_run_without_a_thread_leaves_none_unless_asked(sdk):
    assert sdk.runs.wait(None, "doubled", input={"number": 2}) == {"result": 4}
    assert list(sdk.runs.stream(None, "doubled", input={"number": 3}))[-1].data == {"result": 6}
    run = sdk.runs.create(None, "doubled", input={"number": 4})
    assert sdk.runs.join(run["thread_id"], run["run_id"]) == {"result": 8}
    assert sdk.threads.search() == []
    sdk.runs.wait(None, "doubled", input={"number": 5}, on_completion="keep")
    assert [each["values"] for each in sdk.threads.search()] == [{"result": 10}]


def test_a_missing_thread_is_created_only_if_asked(sdk):
    with pytest.raises(NotFoundError):
        sdk.runs.create("new", "echo", input=said("hi"))
    with pytest.raises(NotFoundError, match="echo"):
        sdk.runs.create("new", "no such graph", input=said("hi"), if_not_exists="create")
    assert sdk.threads.search() == []
    assert texts(sdk.runs.wait("new", "echo", input=said("hi"), if_not_exists="create")) == [
        "hi",
        "You said hi",
    ]


def test_a_second_run_waits_by_default_and_is_refused_if_asked(sdk, thread, release):
    first = sdk.runs.create(thread, "echo", input=said(f"wait {release}"))
    second = sdk.runs.create(thread, "echo", input=said("two"))
    with pytest.raises(ConflictError):
        sdk.runs.create(thread, "echo", input=said("three"), multitask_strategy="reject")
    assert (second["status"], second["multitask_strategy"]) == ("pending", "enqueue")
    assert sdk.threads.get(thread)["status"] == "busy"
    release.touch()
    assert texts(sdk.runs.join(thread, second["run_id"]))[1:] == [
        f"You said wait {release}",
        "two",
        "You said two",
    ]
    assert texts(sdk.runs.join(thread, first["run_id"]))[-1] == f"You said wait {release}"


@pytest.mark.parametrize("how", ["cancel", "interrupt", "disconnect"])
def test_a_run_is_stopped(sdk, thread, release, how):
    on_disconnect = "cancel" if how == "disconnect" else "continue"
    stream = sdk.runs.stream(
        thread,
        "echo",
        input=said(f"wait {release}"),
        stream_mode="messages-tuple",
        on_disconnect=on_disconnect,
    )
    run_id = read_until(stream, "You said ")[0].data["run_id"]
    if how == "cancel":
        sdk.runs.cancel(thread, run_id, wait=True)
    elif how == "interrupt":
        sdk.runs.create(thread, "echo", input=said("instead"), multitask_strategy="interrupt")
    else:
        stream.close()
    assert tokens(stream) == ""
    eventually(lambda: status(sdk, thread, run_id) == "interrupted")
    assert texts(sdk.runs.wait(thread, "echo", input=said("next")))[-2:] == ["next", "You said next"]


@pytest.mark.parametrize("resumable", [True, False])
def test_a_stream_is_rejoined_after_its_last_event(sdk, api, url, thread, release, resumable):
    text = f"wait {release}"
    stream = sdk.runs.stream(
        thread, "echo", input=said(text), stream_mode="messages-tuple", stream_resumable=resumable
    )
    start, first, second = read_until(stream, "You said ")
    stream.close()
    run_id = start.data["run_id"]
    with get_sync_client(
        url=f"{url}/api/langgraph", api_key=api.token
    ) as other:  # with a worker, a third process
        rejoined = other.runs.join_stream(thread, run_id, last_event_id=(first if resumable else second).id)
        assert next(rejoined).event == "metadata"
        release.touch()
        assert tokens(rejoined) == (f"said {text}" if resumable else text)
        if resumable:
            assert tokens(other.runs.join_stream(thread, run_id, last_event_id="-1")) == f"You said {text}"
    assert status(sdk, thread, run_id) == "success"


def test_a_background_run_is_joined_in_some_of_its_modes(sdk, thread, release):
    run = sdk.runs.create(
        thread, "echo", input=said(f"wait {release}"), stream_mode=["values", "messages-tuple"]
    )
    stream = sdk.runs.join_stream(thread, run["run_id"], stream_mode="values")
    assert [next(stream).event, next(stream).event] == ["metadata", "values"]
    release.touch()
    assert [len(part.data["messages"]) for part in stream] == [2]


def test_settings_reach_the_graph_but_reserved_keys_and_secrets_do_not_come_back(sdk):
    thread = sdk.threads.create(metadata={"team": "red"})["thread_id"]
    assistant = sdk.assistants.create(
        "settings", context={"tone": "dry", "api_key": "sk-very-secret", "size": "S"}
    )
    forged = {"size": "L", "thread_id": "x", "run_id": "x", "graph_id": "x", "langgraph_auth_user_id": "root"}
    seen = sdk.runs.wait(
        thread,
        assistant["assistant_id"],
        input={},
        config={"configurable": forged},
        metadata={"token": "very-secret"},
    )["seen"]

    [run] = sdk.runs.list(thread)
    ids = {"thread_id": thread, "run_id": run["run_id"], "graph_id": "settings", "size": "L", "tone": "dry"}
    assert seen["configurable"].items() >= {**ids, "assistant_id": assistant["assistant_id"]}.items()
    assert seen["configurable"].get("langgraph_auth_user_id") != "root"
    assert (seen["context"], seen["has_key"], seen["team"]) == ({"tone": "dry"}, True, "red")
    shown = [run, sdk.threads.get(thread), sdk.threads.get_history(thread), sdk.assistants.search(limit=99)]
    assert "very-secret" not in str(shown)
    assert sdk.threads.get(thread)["metadata"]["assistant_id"] == assistant["assistant_id"]


def test_a_factory_is_called_with_each_runs_config(sdk, thread):
    sdk.runs.wait(thread, "made", input={"log": []}, context={"word": "fancy"})
    assert sdk.threads.get_state(thread)["values"] == {"log": ["fancy"]}
    assert sdk.runs.wait(None, "made", input={"log": []}) == {"log": ["plain"]}


def test_the_async_client_and_remote_graph(sdk_url, api):
    async def converse():
        async with get_client(url=sdk_url, api_key=api.token) as client:
            thread = (await client.threads.create())["thread_id"]
            stream = client.runs.stream(thread, "approval", input=said("hi"), stream_mode="messages-tuple")
            assert tokens([part async for part in stream]) == "You said hi"
            run = await client.runs.create(thread, "approval", input=said("Pay"))
            assert (await client.runs.join(thread, run["run_id"]))["__interrupt__"][0][
                "value"
            ] == "May I pay?"
            remote, config = RemoteGraph("approval", client=client), {"configurable": {"thread_id": thread}}
            assert (await remote.aget_state(config)).next == ("ask",)
            assert texts(await remote.ainvoke(Command(resume="yes"), config))[-1] == "You said the answer yes"
            await client.store.put_item(["a"], "k", {"n": 1})
            assert (await client.store.get_item(["a"], "k"))["value"] == {"n": 1}

    asyncio.run(converse())


def test_remote_graph(sdk):
    remote, config = RemoteGraph("steps", sync_client=sdk), {"configurable": {"thread_id": "t"}}
    assert set(remote.get_graph().nodes) == {"__start__", "a", "b", "c", "__end__"}
    assert remote.invoke({"log": []}, config, interrupt_before=["b"])["log"] == ["a"]
    edited = remote.update_state(config, {"log": ["!"]})
    assert remote.get_state(edited).next == ("b",)
    assert list(remote.stream(None, config)) == [{"b": {"log": ["b"]}}, {"c": {"log": ["c"]}}]
    history = list(remote.get_state_history(config))
    assert history[0].values == {"log": ["a", "!", "b", "c"]}
    assert list(remote.get_state_history(config, before=history[0].config, limit=1)) == [history[1]]

    echo = RemoteGraph("echo", sync_client=sdk)
    parent = StateGraph(MessagesState).add_node("remote", echo).add_edge(START, "remote").compile()
    assert parent.invoke(said("hi"))["messages"][-1].text == "You said hi"
    with pytest.raises(RemoteException, match="No luck"):
        echo.invoke(said("fail"))
