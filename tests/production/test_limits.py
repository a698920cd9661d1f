import base64
import resource
import sys
import zlib

import pytest

from checkpoints.errors import Invalid
from checkpoints.models import CheckpointHeader
from tests.support.api import append, packed, said
from tests.support.graphs import T, put
from tests.support.server import Server

MIB = 2**20
JSON = {"Content-Type": "application/json"}


def bomb(mebibytes):
    """Every block of the stream after the first is the same, so one is compressed and repeated."""
    stream = zlib.compressobj()
    first, later = (stream.compress(b" " * MIB) + stream.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return base64.b64encode(first + later * (mebibytes - 1)).decode()


@pytest.mark.skipif(sys.platform != "linux", reason="caps another process's memory")
def test_every_limit_holds_at_its_default_under_a_cap_on_memory(api, env):
    thread = api.create()
    posts = [
        ({"compressed_checkpoint": bomb(4096)}, 413, "128 MiB"),
        ({"channel_blobs": [{**append("x", 0), "data": bomb(4096)}]}, 413, "128 MiB"),
        ({"compressed_checkpoint": packed(b"[" * 50 * MIB)}, 400, "100 levels"),
        ({"compressed_checkpoint": packed(b'{"x": [' + b"{}," * 40_000_000)}, 400, "2,000,000 items"),
        ({"channel_blobs": [append(f"x{n}", [0] * 900_000) for n in range(3)]}, 400, "2,000,000 items"),
        ({"channel_blobs": [append("messages", ["a"] * 80_000)]}, 400, "20,000 messages"),
        ({"channel_keys": ["k"] * MIB}, 400, "1,000 channels"),
        ({"checkpoint": {}, "checkpoint_ns": "n" * 8193}, 400, "8,192 characters"),
    ]
    with Server(env=env) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (1024 * MIB, 1024 * MIB))
        client = server.client(api.token)
        answers = [
            (client.post(f"{thread.path}checkpoints/", json={"thread_ts": "1", **body}), *rest)
            for body, *rest in posts
        ]
        answers += [
            (
                client.post(f"{thread.path}checkpoints/", content=(b" " * MIB for _ in range(33))),
                413,
                "32 MiB",
            ),
            (
                client.post(f"{thread.path}checkpoints/", content=b"[" + b"{}," * 10_000_000, headers=JSON),
                400,
                "2,000,000 items",
            ),
            (
                client.post("saver/get/", content=b"\xdd" + (30 * MIB).to_bytes(4) + b"\x80" * 30 * MIB),
                400,
                "2,000,000 items",
            ),
            (client.post("workflows/", json={"thread_id": "t" * 256}), 400, "255 characters"),
            (
                client.post(f"{thread.path}messages/", json={"content": "x" * 200_001}),
                400,
                "200,000 characters",
            ),
        ]
    assert [(answer.status_code, limit in answer.text) for answer, _, limit in answers] == [
        (status, True) for _, status, _ in answers
    ]
    assert not CheckpointHeader.objects.exists()


def test_punctuation_inside_text_is_no_item(api, settings):
    settings.THREADFOLD_MAX_ITEMS = 100
    state = {"code": ['{"a": [1, 2]}, \\", ' * 500 + "\\", "]," * 500]}
    thread = api.create()
    thread.post(
        "checkpoints/", {"thread_ts": "1", "compressed_checkpoint": packed({"channel_values": state})}
    )
    assert thread.values("1") == state


def test_a_savers_value_of_too_many_items_is_kept_but_not_opened(api, saver, settings):
    settings.THREADFOLD_MAX_ITEMS = 100
    values = {"many": {"inner": {"set": set(range(5000))}}, "long": {1: "x" * 20_000}}
    config = put(saver, T, values)
    assert saver.get(config)["channel_values"] == values
    shown = api.thread().get("trace/", thread="latest")["channel_values"]
    assert (shown["many"]["inner"]["$unreadable"], shown["long"]) == ("msgpack", {"1": "x" * 20_000})


def test_the_limit_on_messages_counts_only_new_ones(saver, settings):
    settings.THREADFOLD_MAX_NEW_MESSAGES = 3
    config = put(saver, put(saver, T, {"messages": said(*"abc")}), {"messages": said(*"abcdef")})
    with pytest.raises(Invalid, match="3 messages"):
        put(saver, config, {"messages": said(*"uvwxyz")})
    saver.prune(["t"])
    saver.copy_thread("t", "copy")
    assert saver.get({"configurable": {"thread_id": "copy"}})["channel_values"] == {
        "messages": said(*"abcdef")
    }
