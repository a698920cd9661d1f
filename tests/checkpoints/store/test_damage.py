import io

import pytest
from django.core.management import CommandError, call_command

from checkpoints.models import CheckpointBlob, CheckpointHeader
from tests.support.api import said
from threadfold.cache import cache


@pytest.fixture
def thread(api):
    thread = api.create()
    thread.put("1-root", None, {"messages": said("a")})
    thread.put("2-bad", "1-root", {"messages": said("a", "b")})
    thread.put("3-child", "2-bad", {"messages": said("a", "b", "c")})
    thread.put("4-other", "1-root", {"messages": said("a", "x")})
    cache.clear()
    return thread


def flip(rows, column):
    data = bytearray(getattr(rows.get(), column))
    data[-3] ^= 1
    rows.update(**{column: bytes(data)})


def faults():
    output = io.StringIO()
    with pytest.raises(CommandError, match="faults"):
        call_command("verify", stdout=output)
    return output.getvalue()


def bad(model, field="header__thread_ts"):
    return model.objects.filter(**{field: "2-bad"})


@pytest.mark.parametrize(
    "damage",
    [
        lambda: flip(bad(CheckpointBlob), "data"),
        lambda: bad(CheckpointBlob).delete(),
        lambda: bad(CheckpointHeader, "thread_ts").delete(),
    ],
    ids=["flipped byte", "missing blob", "missing header"],
)
def test_damage_is_named_and_other_branches_still_work(thread, damage, client, admin_client):
    damage()
    assert "2-bad" in faults()
    assert "4-other" not in faults()
    for refusal in (
        thread.checkpoint("3-child", 409),
        thread.get("messages/", 409, head="3-child"),
        thread.get("trace/", 409, head="3-child"),
    ):
        assert refusal["code"] == "broken_chain"
        assert "2-bad" in refusal["detail"]
    assert thread.texts() == ["a", "x"]
    thread.put("5-more", "4-other", {"messages": said("a", "x", "y")})
    assert thread.values("5-more") == {"messages": said("a", "x", "y")}
    client.force_login(thread.api.user)
    for page in ("", "tree/", "search/?q=y"):
        assert client.get(f"/workflows/{thread.id}/{page}").status_code == 200
    assert thread.get("tree/", 409)["code"] == "broken_chain"  # it needs every message
    child = CheckpointHeader.objects.get(thread_ts="3-child")
    assert (
        b"cannot be read"
        in admin_client.get(f"/admin/checkpoints/checkpointheader/{child.pk}/change/").content
    )


def test_a_damaged_header_is_named(thread):
    flip(bad(CheckpointHeader, "thread_ts"), "body")
    assert "2-bad cannot be read" in faults()
    assert thread.checkpoint("2-bad", 409)["code"] == "broken_chain"


def test_a_cycle_is_an_error_and_no_endless_walk(thread):
    child = CheckpointHeader.objects.get(thread_ts="3-child")
    CheckpointHeader.objects.filter(thread_ts="1-root").update(parent=child, parent_ts="3-child")
    assert "its own ancestor" in faults()
    assert thread.get("trace/", 409)["code"] == "broken_chain"


def test_a_full_state_can_be_written_after_a_damaged_parent(thread):
    flip(bad(CheckpointBlob), "data")
    thread.put("5-whole", "3-child", {"messages": said("a", "b", "c", "d")})
    assert thread.values("5-whole") == {"messages": said("a", "b", "c", "d")}
