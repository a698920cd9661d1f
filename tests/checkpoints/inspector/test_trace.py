import json

import pytest

from checkpoints.encoding.equality import identical
from checkpoints.encoding.json import from_json, json_item
from checkpoints.inspector import trace
from checkpoints.store import reader
from tests.support.api import said
from tests.support.graphs import T, put
from threadfold.edits import apply
from threadfold.values import item_of, size_of


@pytest.fixture
def thread(api):
    thread = api.create()
    thread.put("1", None, {"messages": said("a"), "gone": 1})
    thread.put("2", "1", {"messages": said("a", "b"), "gone": 1})
    thread.put("3-side", "2", {"messages": said("a", "b", "side")})
    thread.put("4", "2", {"messages": said("summary")})
    thread.put("5", "4", {"messages": said("summary", "c")})
    return thread


def test_the_full_trace_shows_changes_and_deleted_channels(thread):
    changes = thread.get("trace/")["channel_changes"]
    assert changes["gone"] == [{"thread_ts": "1", "step_action": "compaction", "value": 1}]
    assert [tuple(each.values()) for each in changes["messages"]] == [
        ("1", "compaction", said("a")),
        ("2", "conversation", said("a", "b")[1:]),
        ("4", "compaction", said("summary")),
        ("5", "conversation", said("summary", "c")[1:]),
    ]


def test_a_thread_group_gives_its_last_state_on_the_path(thread):
    latest = {"thread": 1, "thread_ts": "5", "channel_values": {"messages": said("summary", "c")}}
    assert thread.get("trace/", thread="latest") == thread.get("trace/", thread=1) == latest
    assert thread.get("trace/", thread=0)["thread_ts"] == "2"
    assert thread.get("trace/", thread=0, head="3-side")["thread_ts"] == "3-side"
    assert thread.get("trace/", 404, thread=2)["code"] == "not_found"


@pytest.mark.parametrize("value", ["-1", "first", "1.5"])
def test_it_rejects_any_other_thread(thread, value):
    assert list(thread.get("trace/", 400, thread=value)["fields"]) == ["thread"]


def test_jsonl_gives_one_change_a_line(thread):
    body = thread.api.client.get(f"/api/v1/{thread.path}trace/?format=jsonl").getvalue()
    assert [json.loads(line)["channel"] for line in body.splitlines()] == [
        "messages",
        "gone",
        *["messages"] * 3,
    ]


def test_keys_in_another_order_are_no_change_but_another_type_of_key_is(api, saver):
    config = T
    for value in ({1: "a", 2: "b"}, {2: "b", 1: "a"}, {"2": "b", "1": "a"}):
        config = put(saver, config, {"x": [value]})
    changes = api.thread().get("trace/")["channel_changes"]["x"]
    assert [each["thread_ts"] for each in changes[1:]] == [config["configurable"]["checkpoint_id"]]


@pytest.mark.parametrize("item", [json_item, lambda data: item_of("json", json.dumps(data).encode())])
def test_an_item_past_the_limit_is_compared_without_being_opened(settings, item):
    one, other = item({"a": [0] * 20_000, "b": 1}), item({"b": 1, "a": [0] * 20_000})
    assert identical(one, other)
    settings.THREADFOLD_MAX_ITEMS = 1000
    assert not identical(one, other)


@pytest.mark.parametrize("shape", [list, lambda items: {"agent": items}], ids=["list", "dict"])
def test_the_work_of_a_trace_grows_with_its_messages(api, monkeypatch, shape):
    """The work is counted as the bytes of the values that are copied or compared."""
    thread, count, handled = api.create(), 40, []
    messages = said(*map(str, range(count)))
    for n in range(count):
        thread.put(f"{n:02}", f"{n - 1:02}" if n else None, {"messages": shape(messages[: n + 1])})

    def counting_apply(before, edit, *, in_place=False):
        handled.append(0 if in_place or before is None else size_of(before))
        return apply(before, edit, in_place=in_place)

    def counting_added(before, after, added=trace._added):  # noqa: SLF001
        handled.append(0 if before is after else size_of(before))
        return added(before, after)

    monkeypatch.setattr(reader, "apply", counting_apply)
    monkeypatch.setattr(trace, "_added", counting_added)
    body = thread.api.client.get(f"/api/v1/{thread.path}trace/?format=jsonl").getvalue()
    values = [json.loads(line)["value"] for line in body.splitlines()]
    assert values == [shape([each]) for each in messages]
    assert sum(handled) < 4 * size_of(from_json(messages))
