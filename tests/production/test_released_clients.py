"""A released `RemoteSaver` must get the answers that its own server gave."""

import base64
import json
from pathlib import Path

import httpx
import ormsgpack
import pytest

RECORDINGS = sorted((Path(__file__).parent / "clients").glob("*.jsonl"))


def as_the_client_reads(media_type, body):
    if media_type == "application/json":
        return json.loads(body)["code"]
    return ormsgpack.unpackb(body, option=ormsgpack.OPT_NON_STR_KEYS)


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.stem)
def test_recorded_requests_get_the_recorded_answers(recording, url, api):
    headers = {"Authorization": f"Bearer {api.token}", "Content-Type": "application/msgpack"}
    with httpx.Client(base_url=url, headers=headers) as client:
        calls = [json.loads(line) for line in recording.read_text().splitlines()]
        after_deletion = [call["path"] for call in calls].index("/api/v1/saver/delete_thread/") + 1
        for call in calls[:after_deletion]:
            answer = client.post(call["path"], content=base64.b64decode(call["request"]))
            assert (answer.status_code, answer.headers["Content-Type"]) == (call["status"], call["type"])
            expected = as_the_client_reads(call["type"], base64.b64decode(call["answer"]))
            assert as_the_client_reads(call["type"], answer.content) == expected
        # That server let these writes bring the deleted thread back. The changelog has the new rule.
        for call in calls[after_deletion:-1]:
            answer = client.post(call["path"], content=base64.b64decode(call["request"]))
            assert (answer.status_code, answer.json()["code"]) == (409, "deleted")
    assert api.thread("paused").texts() == ["hi", "You said yes"]
    assert api.thread("delta").texts() == ["Say 0", "0", "Say 1", "1"]
