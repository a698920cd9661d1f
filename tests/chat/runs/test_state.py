"""What a turn hands its graph besides words, and editing the state."""

import base64

from langgraph.pregel._loop import PregelLoop

from chat.engine.edits import Edit, edit_state
from chat.engine.spec import RunSpec
from chat.models import Run
from checkpoints.models import CheckpointHeader
from tests.support import graphs
from tests.support.pausing import call, done, faults
from workflows.models import Workflow

GO_ON = {"continue": True}
PNG = b"\x89PNG\r\n\x1a\n picture"
IMAGE = {"type": "image", "base64": base64.b64encode(PNG).decode(), "mime_type": "image/png"}


def latest(thread):
    return thread.get("trace/", thread="latest")["channel_values"]


def test_context_reaches_the_graph_and_lasts_until_its_work_is_done(host):
    thread = host("greeting")
    for context in ({"nome": "Ada"}, ["Ada"]):
        assert list(thread.say("hi", 400, context=context)["fields"]) == ["context"]
    thread.say("hi", context={"name": "Ada"})
    faults.append("more:yes")
    thread.post(f"runs/{thread.say('yes')['run_id']}/retry/", status=200, wait="true")
    assert done == ["Ada, new", "more:yes", "Ada, again"]  # the graph's own store remembered her


def test_an_edit_of_the_state_is_a_branch_that_waits_to_be_continued(host):
    thread = host("budgeting")
    old = thread.say("hi")["head"]
    quoted = thread.checkpoint(old)["parent_ts"]
    before = thread.checkpoint(quoted)
    head = thread.post("state/", {"values": {"budget": 750, "log": ["me"]}, "resume_checkpoint_ts": quoted})[
        "head"
    ]
    page = thread.get("messages/")
    assert (page["head"], page["paused_before"], thread.status) == (head, ["n1"], "input_required")
    assert (thread.checkpoint(head)["parent_ts"], thread.checkpoint(quoted)) == (quoted, before)
    thread.say(**GO_ON)
    assert thread.texts() == ["hi", "750 ['quote', 'me']"]
    assert thread.texts(head=old) == ["hi", "900 ['quote']"]

    edit_state(
        Workflow.objects.get(), RunSpec("budgeting"), Edit({"log": ["only"]}, as_node="n0", replace=True)
    )
    thread.say(**GO_ON)
    assert thread.texts()[-1] == "750 ['only']"
    thread.post("state/", {"values": {"budget": 1}})
    assert (thread.status, latest(thread)["budget"]) == ("idle", 1)


def test_an_edit_at_an_interrupt_leaves_it_open_on_the_old_branch(host):
    thread = host("delta_colour")
    point = thread.say("hi")["head"]
    thread.post("state/", {"values": {"messages": [{"role": "ai", "content": "skipped"}]}, "as_node": "n1"})
    assert (thread.texts(), thread.get("messages/")["interrupts"]) == (["hi", "did first", "skipped"], [])
    thread.say("red", resume_checkpoint_ts=point)
    assert thread.texts() == ["hi", "did first", "did colour:red"]


def test_an_edit_does_not_get_a_call_past_its_approval(host):
    thread = host("approving")
    thread.say(call("send", to="ann"))
    thread.post("state/", {"values": {}})
    thread.say(**GO_ON)
    assert (done, len(thread.get("messages/")["interrupts"])) == ([], 1)


def test_a_bad_edit_changes_nothing(host):
    thread = host("budgeting")
    thread.say("hi")
    count = CheckpointHeader.objects.count()
    for body, field in [
        ({}, "values"),
        ({"values": [1]}, "values"),
        ({"values": {"bugdet": 1}}, "values"),
        ({"values": {"branch:to:n1": None}}, "values"),
        ({"values": {"log": 5}}, "values"),
        ({"values": {"budget": 2**70}}, "values"),
        ({"values": {"messages": [{"no": "role"}]}}, "values"),
        ({"values": {}, "as_node": "nobody"}, "as_node"),
        ({"values": {}, "resume_checkpoint_ts": "unknown"}, "resume_checkpoint_ts"),
    ]:
        assert list(thread.post("state/", body, 400)["fields"]) == [field]
    assert (CheckpointHeader.objects.count(), Run.objects.count(), thread.status) == (count, 1, "idle")


def test_an_outside_agents_state_is_not_edited(api, saver):
    graphs.say(graphs.echo.compile(saver), "hi")
    assert api.thread().post("state/", {"values": {}}, 409)["code"] == "external"


def test_content_blocks_are_kept_and_survive_an_edit_of_the_text(api):
    thread = api.create()
    thread.say([IMAGE, {"type": "text", "text": "Say 1"}])
    thread.say("Say 2", replace_message_id=thread.messages()[0]["message_id"])
    assert latest(thread)["messages"][0]["content"] == [IMAGE, {"type": "text", "text": "Say 2"}]
    assert thread.texts() == ["Say 2", "2"]
    thread.say(["Say 3"], replace_message_id=thread.messages()[0]["message_id"])
    assert latest(thread)["messages"][0]["content"] == ["Say 3"]
    assert thread.say([IMAGE])["status"] == "succeeded"


def test_bad_content_blocks_are_refused(api):
    thread = api.create()
    for content in (
        [],
        [5],
        [{"text": "no type"}],
        [{"type": "text", "text": " "}],
        [{"type": "text"}],
        [{"type": "image"}],
        [{**IMAGE, "base64": "a"}],
        ["x" * 150_000] * 2,
        ["\ud800"],
        {"type": "text", "text": "not in a list"},
    ):
        assert list(thread.post("messages/", {"content": content}, 400)["fields"]) == ["content"]
    assert not CheckpointHeader.objects.exists()


def test_a_graph_can_call_subgraphs_that_save_nothing(host):
    assert (host("stateless").say("hi")["error"], done) == (None, ["inner", "inner"])


def test_langgraph_still_needs_the_private_attribute_that_is_set_for_such_subgraphs(host, monkeypatch):
    """If this fails, LangGraph has mended its fault or renamed the attribute. See `internals.graphs`."""
    monkeypatch.delattr(PregelLoop, "_put_checkpoint_fut")
    assert "no attribute '_put_checkpoint_fut'" in host("stateless").say("hi")["error"]
