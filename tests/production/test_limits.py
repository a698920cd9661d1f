import base64
import resource
import sys
import zlib

import pytest

from checkpoints.models import CheckpointHeader
from tests.support.api import append, packed
from tests.support.server import Server

MIB = 2**20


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
