"""Every state reads the same through LangGraph's own savers, and a paused run resumes there."""

import json
import operator
import sys
import types
from datetime import date
from typing import Annotated, TypedDict

import pytest
from django.core.management import CommandError
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

from chat.engine.auth import account_for
from chat.engine.store import OwnerStore
from checkpoints.models import CheckpointHeader
from checkpoints.savers import DjangoSaver
from checkpoints.transfer import exporting, targets
from tests.checkpoints.transfer.json_saver import JsonRows, as_javascript
from tests.support import graphs
from tests.support.api import command
from tests.support.graphs import T, put, say
from workflows.models import Workflow


def thread(name):
    return {"configurable": {"thread_id": name}}


def contents(saver):
    """Every checkpoint, apart from its versions."""
    return {
        tuple(sorted(each.config["configurable"].items())): (
            each.parent_config,
            each.checkpoint["channel_values"],
            json.loads(json.dumps({"step": 0, **each.metadata})),
            each.pending_writes,
        )
        for each in saver.list(None)
    }


def history(builder, saver, config=T):
    """What a graph reads at every checkpoint: this rebuilds `DeltaChannel`s and works out what is due."""
    return [
        (each.values, each.next, [(task.id, task.interrupts) for task in each.tasks])
        for each in builder.compile(saver).get_state_history(config)
    ]


def texts(state):
    return [each.content for each in state["messages"]]


class Orders(TypedDict):
    done: Annotated[list, operator.add]


def _ship(item):
    return {"done": [item if item == "stamps" else f"{item}: {interrupt(item)}"]}


shipping = StateGraph(Orders).add_node("ship", _ship)
shipping.add_conditional_edges(START, lambda state: [Send("ship", each) for each in ("tea", "stamps", "ink")])


def test_forks_subgraphs_deltas_and_paused_runs_go_out_and_come_back(theirs, saver, django_user_model):
    builders = {"t": graphs.echo, "delta": graphs.delta_echo, "nested": graphs.nested_approval}
    builders["sends"] = shipping
    for name in ("t", "delta"):
        graph = builders[name].compile(saver)
        graph.invoke({"messages": [HumanMessage("Say 1", id="1")]}, thread(name))
        fork = graph.get_state(thread(name)).config
        for n in range(2, 6):
            graph.invoke({"messages": [HumanMessage(f"Say {n}", id=str(n))]}, thread(name))
        graph.invoke({"messages": [HumanMessage("Say another", id="forked")]}, fork)
    say(graphs.nested_approval.compile(saver), "hi", thread("nested"))
    shipping.compile(saver).invoke({"done": []}, thread("sends"))

    assert "4 threads are equal" in theirs.run_export()
    assert contents(theirs) == contents(saver)
    for name, builder in builders.items():
        assert history(builder, theirs, thread(name)) == history(builder, saver, thread(name))
    assert "Copied 0 checkpoints. 4 threads are equal" in theirs.run_export()
    assert "Copied 0 checkpoints. 4 threads are equal" in theirs.run_import()

    for name in ("t", "delta"):
        state = (
            builders[name]
            .compile(theirs)
            .invoke({"messages": [HumanMessage("Say more", id="more")]}, thread(name))
        )
        assert texts(state) == ["Say 1", "1", "Say another", "another", "Say more", "more"]
    resumed = graphs.nested_approval.compile(theirs).invoke(Command(resume="yes"), thread("nested"))
    assert texts(resumed) == ["hi", "You said yes"]
    graph = shipping.compile(theirs)
    answers = {each.id: "sent" for each in graph.get_state(thread("sends")).interrupts}
    assert graph.invoke(Command(resume=answers), thread("sends")) == {
        "done": ["tea: sent", "stamps", "ink: sent"]
    }

    went_on = contents(theirs)
    theirs.run_export()
    theirs.run_import()
    command(
        "import_langgraph", theirs.url, "--user", (ben := django_user_model.objects.create(username="ben"))
    )
    assert contents(saver) == contents(DjangoSaver(ben)) == contents(theirs) == went_on
    for name, builder in builders.items():
        assert history(builder, saver, thread(name)) == history(builder, theirs, thread(name))


def test_an_imported_thread_that_went_on_here_goes_back_to_its_source(theirs, saver):
    theirs.setup()
    say(graphs.approval.compile(theirs), "hi")
    theirs.run_import()
    graphs.approval.compile(saver).invoke(Command(resume="yes"), T)
    say(graphs.approval.compile(saver), "again")
    theirs.run_export()
    assert contents(theirs) == contents(saver)
    resumed = graphs.approval.compile(theirs).invoke(Command(resume="no"), T)
    assert texts(resumed) == ["hi", "You said yes", "again", "You said no"]


def test_versions_that_restart_on_each_turn_keep_their_own_values(theirs, saver):
    """Earlier releases opened each hosted turn with a checkpoint in which every version was 1."""
    config, messages = T, []
    for n in range(3):
        messages = [*messages, HumanMessage(f"Say {n}", id=str(n))]
        config = put(saver, config, {"messages": messages}, {"source": "update", "step": n})
    theirs.run_export()
    assert contents(theirs) == contents(saver)
    assert texts(say(graphs.echo.compile(theirs), "Say 3")) == ["Say 0", "Say 1", "Say 2", "Say 3", "3"]


def test_hosted_chats_transcripts_and_posted_checkpoints_go_out(theirs, saver, api, own_agents, tmp_path):
    chat = api.create(thread_id="chat")
    chat.say("Say 1")
    chat.say("Say 2")
    chat.say("Say 3", replace_message_id=chat.message("Say 2")["message_id"])
    api.create(thread_id="waiting", agent="nested_approval").say("hi")
    api.create(thread_id="empty")
    api.create(thread_id="posted").put("1", None, {"odd": ["\ud800", 10**30], "text": "a\0b", "big": 1e20})
    lines = [{"role": "user", "content": "Tide?"}, {"role": "assistant", "content": "At two."}]
    (tmp_path / "chat.json").write_text(json.dumps({"id": "file", "messages": lines}))
    command("import_transcripts", tmp_path / "chat.json", "--user", "ada")

    assert "4 threads are equal" in theirs.run_export()
    assert contents(theirs) == contents(saver)
    assert type(theirs.get(thread("posted"))["channel_values"]["big"]) is float
    echo = graphs.echo.compile(theirs)
    assert texts(say(echo, "Say 4", thread("chat"))) == ["Say 1", "1", "Say 3", "3", "Say 4", "4"]
    assert texts(say(echo, "Say 4", thread("file"))) == ["Tide?", "At two.", "Say 4", "4"]
    resumed = graphs.nested_approval.compile(theirs).invoke(Command(resume="yes"), thread("waiting"))
    assert texts(resumed) == ["hi", "You said yes"]


def test_a_breakpoint_is_passed_although_a_value_has_no_version(theirs, saver):
    """A hosted turn carries the channels that its graph lacks in this way."""
    say(graphs.echo.compile(saver, interrupt_before=["agent"]), "Say 1")
    paused = saver.get_tuple(T)
    values = {**paused.checkpoint["channel_values"], "foreign": ["kept"]}
    schedule = {name: paused.checkpoint[name] for name in ("channel_versions", "versions_seen")}
    put(saver, paused.config, values, paused.metadata, **schedule)
    theirs.run_export()
    assert contents(theirs) == contents(saver)
    assert texts(graphs.echo.compile(theirs, interrupt_before=["agent"]).invoke(None, T)) == ["Say 1", "1"]


def test_a_packed_workflow_goes_out_and_stays_packed(theirs, saver):
    say(graphs.nested_approval.compile(saver), "hi")
    before = contents(saver)
    command("pack", "--idle-for", "0")
    theirs.run_export()
    theirs.run_import()
    assert Workflow.objects.get().packed
    assert contents(theirs) == before
    graphs.nested_approval.compile(theirs).invoke(Command(resume="yes"), T)
    theirs.run_import()
    assert contents(saver) == contents(theirs)


def test_it_needs_none_of_the_users_classes(theirs, saver, monkeypatch):
    module = types.ModuleType("their_module")
    fields = {"__module__": "their_module", "__annotations__": {"size": int}}
    module.Order = type("Order", (BaseModel,), fields)
    values = {"orders": [module.Order(size=3), b"bytes", None], "by": {1: date(2024, 5, 1)}, "raw": b"\xff"}
    values["files"] = {"a": [{"set"}], "b": None}
    put(saver, T, values)
    theirs.run_export()
    monkeypatch.setitem(sys.modules, "their_module", module)
    theirs.serde = JsonPlusSerializer(allowed_msgpack_modules=[module.Order])
    assert theirs.get(T)["channel_values"] == values


@pytest.mark.parametrize("dump_message", [dumpd, as_javascript])
def test_json_rows_go_out_alone_and_beside_msgpack(theirs, saver, user, dump_message):
    class Mixed(JsonRows):
        def dumps_typed(self, value):
            is_old = isinstance(value, HumanMessage)
            return (JsonRows if is_old else JsonPlusSerializer).dumps_typed(self, value)

    writer, messages = DjangoSaver(user, serde=Mixed(dump_message)), [HumanMessage("hi", id="1")]
    first = put(writer, T, {"messages": messages})
    put(writer, first, {"messages": [*messages, AIMessage("hello", id="2")]})
    theirs.run_export()
    assert contents(theirs) == contents(saver)
    assert texts(theirs.get(T)["channel_values"]) == ["hi", "hello"]


def test_an_encrypted_thread_needs_its_key_and_stays_encrypted(theirs, user, saver, monkeypatch, capsys):
    serde = EncryptedSerializer.from_pycryptodome_aes(key=b"sixteen byte key")
    encrypting = DjangoSaver(user, serde=serde)
    say(graphs.approval.compile(encrypting), "hi")
    put(encrypting, thread("scalar"), {"pin": "973"})
    put(saver, thread("plain"), {"notes": ["open"]})
    for key, cause in [("", "Set LANGGRAPH_AES_KEY"), ("another sixteen!", "another key")]:
        monkeypatch.setenv("LANGGRAPH_AES_KEY", key)
        with pytest.raises(CommandError, match="threads were not"):
            theirs.run_export()
        assert cause in capsys.readouterr().err
        assert theirs.get(T) is None
    monkeypatch.setenv("LANGGRAPH_AES_KEY", "sixteen byte key")
    theirs.run_export()
    assert theirs.get(thread("plain"))["channel_values"] == {"notes": ["open"]}
    for name in ("t", "scalar"):
        with pytest.raises(NotImplementedError, match="aes"):
            theirs.get(thread(name))
    theirs.serde = serde
    assert contents(theirs) == contents(encrypting)
    assert texts(graphs.approval.compile(theirs).invoke(Command(resume="yes"), T)) == ["hi", "You said yes"]


def test_secrets_in_the_metadata_stay_behind(theirs, saver):
    put(saver, T, {"x": 1}, {"openai_api_key": "sk-1", "max_tokens": 5, "tools": {"password": "p", "on": 1}})
    assert "left out of the metadata, in: openai_api_key, tools." in theirs.run_export()
    assert theirs.get_tuple(T).metadata == {"step": 0, "max_tokens": 5, "tools": {"on": 1}}
    theirs.run_import()
    assert saver.get_tuple(T).metadata["openai_api_key"] == "sk-1"


def test_another_conversation_there_is_left_alone(theirs, saver, capsys):
    theirs.setup()
    say(graphs.echo.compile(theirs), "theirs")
    say(graphs.echo.compile(saver), "ours")
    before = contents(theirs)
    with pytest.raises(CommandError, match="1 threads"):
        theirs.run_export()
    assert "A different conversation" in capsys.readouterr().err
    assert contents(theirs) == before


def test_a_step_that_ran_differently_there_is_left_alone(theirs, saver, capsys):
    say(graphs.approval.compile(saver), "hi")
    theirs.run_export()
    graphs.approval.compile(saver).invoke(Command(resume="yes"), T)
    graphs.approval.compile(theirs).invoke(Command(resume="no"), T)
    before = contents(theirs)
    with pytest.raises(CommandError, match="1 threads"):
        theirs.run_export()
    assert "has run differently" in capsys.readouterr().err
    assert contents(theirs) == before


def test_a_wrong_copy_is_noticed_and_not_kept(theirs, saver, monkeypatch, capsys):
    put(saver, T, {"notes": ["a", "b"]})
    joined = targets.joined
    monkeypatch.setattr(targets, "joined", lambda tree: joined(tree).replace(b"\xa1b", b"\xa1c"))
    with pytest.raises(CommandError, match="1 threads"):
        theirs.run_export()
    assert "differs from its copy in its values" in capsys.readouterr().err
    assert theirs.get(T) is None


def test_a_stopped_export_leaves_whole_threads_and_the_next_finishes(theirs, saver, monkeypatch):
    for name in ("first", "second"):
        say(graphs.echo.compile(saver), "hi", thread(name))

    def stop_in_the_second(record, copy):
        if record.thread_id == "second" and record.parent_ts:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(exporting, "difference", stop_in_the_second)
        with pytest.raises(KeyboardInterrupt):
            theirs.run_export()
    assert theirs.get(thread("second")) is None
    assert "Copied 3 checkpoints. 2 threads are equal" in theirs.run_export()
    assert contents(theirs) == contents(saver)


def test_only_the_users_own_and_only_the_named_workflows_go_out(theirs, saver, django_user_model):
    ben = django_user_model.objects.create_user("ben")
    put(DjangoSaver(ben), thread("his"), {"x": 1})
    OwnerStore(ben.pk).put(("notes",), "his", {})
    for name in ("named", "other"):
        put(saver, thread(name), {"x": 1})
    ids = dict(Workflow.objects.values_list("thread_id", "pk"))
    with pytest.raises(CommandError, match="No workflow of ada"):
        theirs.run_export(ids["his"])
    theirs.run_export(ids["named"])
    assert [each.config["configurable"]["thread_id"] for each in theirs.list(None)] == ["named"]
    assert "store" not in theirs.run_export()
    assert len(contents(theirs)) == 2 < CheckpointHeader.objects.count()


def test_the_store_goes_out_and_comes_back(theirs, user):
    ours = OwnerStore(user.pk)
    ours.put(("memories", "ada"), "likes", {"tea": True, "stars": 5})
    assert "Items of the store: 1 copied." in theirs.run_export()
    assert "1 already there" in theirs.run_export()
    with theirs.open_store() as store:
        [found] = store.search(("memories",), filter={"stars": 5})
        assert (found.namespace, found.value) == (("memories", "ada"), {"tea": True, "stars": 5})
        ours.put(("memories", "ada"), "likes", {"tea": False})
        theirs.run_export()
        assert store.get(("memories", "ada"), "likes").value == {"tea": False}
        store.put(("memories", "ada"), "likes", {"tea": "again"})
    theirs.run_import()
    assert ours.get(("memories", "ada"), "likes").value == {"tea": "again"}


def test_end_users_go_out_together_and_stay_apart(theirs, saver):
    put(saver, thread("staff"), {"x": 1})
    for identity in ("ada", "ben@example.com"):
        put(DjangoSaver(account_for(identity)), thread(identity), {"x": 1})
        for namespace in [("memories",), ("memories", "ada")]:
            OwnerStore(account_for(identity).pk).put(namespace, "name", {"is": identity})
    command("export_langgraph", theirs.url, "--end-users")
    assert {each.metadata["langgraph_auth_user_id"] for each in theirs.list(None)} == {
        "ada",
        "ben@example.com",
    }
    with theirs.open_store() as store:
        assert {each.namespace: each.value["is"] for each in store.search(())} == {
            ("ada", "memories"): "ada",
            ("memories", "ada"): "ada",
            ("ben@example%2Ecom", "memories"): "ben@example.com",
            ("ben@example%2Ecom", "memories", "ada"): "ben@example.com",
        }


def test_it_names_what_is_wrong_with_a_target(user, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("Not a database, and long enough to have a header.")
    for url, cause in [
        ("mysql://x", "must begin"),
        (f"sqlite:///{tmp_path}/no/folder.db", "No such file"),
        (f"sqlite:///{tmp_path}/notes.txt", "not a database"),
    ]:
        with pytest.raises(CommandError, match=cause):
            command("export_langgraph", url, "--user", "ada")
    command("export_langgraph", f"sqlite:///{tmp_path}/new.db", "--user", "ada")
    assert (tmp_path / "new.db").stat().st_mode & 0o777 == 0o600
    monkeypatch.setitem(sys.modules, "langgraph.checkpoint.sqlite", None)
    with pytest.raises(CommandError, match="pip install langgraph-checkpoint-postgres"):
        command("export_langgraph", f"sqlite:///{tmp_path}/new.db", "--user", "ada")


def test_both_commands_say_when_the_other_side_still_has_what_was_deleted(api, saver, user, tmp_path):
    arguments = (f"sqlite:///{tmp_path / 'out.db'}", f"--user={user}")
    for text in ("Say 1", "My PIN is 973"):
        say(graphs.echo.compile(saver), text)
    assert "1 threads are equal" in command("export_langgraph", *arguments)
    assert "deleted" not in command("import_langgraph", *arguments)
    pin = api.thread().message("My PIN is 973")
    api.call("DELETE", f"{api.thread().path}branches/?thread_ts={pin['thread_ts']}", status=204)
    report = command("export_langgraph", *arguments)
    assert ("0 threads are equal" in report, "export it again: 't'" in report) == (True, True)
    assert "had been deleted here are back" in command("import_langgraph", *arguments)
