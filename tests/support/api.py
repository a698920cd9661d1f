"""The REST API, as a test calls it."""

import base64
import io
import json
import time
import zlib

from django.core.management import call_command
from django.test import Client
from waffle.models import Flag

from workflows.tokens import create_token


class Api:
    def __init__(self, user):
        self.user, self.token = user, create_token(user)
        self.client = Client(headers={"Authorization": f"Bearer {self.token}"})

    def call(self, method, path, body=None, status=200, **query):
        data = "" if body is None else json.dumps(body)
        response = self.client.generic(
            method, f"/api/v1/{path}", data, "application/json", query_params=query
        )
        assert response.status_code == status, response.getvalue()
        return json.loads(response.content, parse_constant=_not_json) if response.content else None

    def get(self, path, status=200, **query):
        return self.call("GET", path, None, status, **query)

    def create(self, **fields):
        return Thread(self, self.call("POST", "workflows/", fields, 201)["id"])

    def thread(self, thread_id="t"):
        [found] = self.get("workflows/", thread_id=thread_id)["results"]
        return Thread(self, found["id"])


class Thread:
    """The routes under one workflow."""

    def __init__(self, api, workflow_id):
        self.api, self.id, self.path = api, workflow_id, f"workflows/{workflow_id}/"

    def get(self, path="", status=200, **query):
        return self.api.get(self.path + path, status, **query)

    def post(self, path, body=None, status=201, **query):
        return self.api.call("POST", self.path + path, body, status, **query)

    def messages(self, **query):
        return self.get("messages/", **query)["results"]

    def texts(self, **query):
        return texts(self.messages(**query))

    def message(self, content, **query):
        return next(each for each in self.messages(**query) if each["content"] == content)

    def branches(self, message, **query):
        return self.get(
            "branches/", thread_ts=message["thread_ts"], message_id=message["message_id"], **query
        )

    def checkpoint(self, thread_ts, status=200, **query):
        return self.get("checkpoints/by_thread_ts/", status, thread_ts=thread_ts, **query)

    def values(self, thread_ts, **query):
        return self.checkpoint(thread_ts, **query)["checkpoint"]["channel_values"]

    def put(self, thread_ts, parent_ts, values, status=201, **fields):
        body = {"thread_ts": thread_ts, "parent_ts": parent_ts, "checkpoint": {"channel_values": values}}
        return self.post("checkpoints/", {**body, **fields}, status)

    def put_blobs(self, thread_ts, parent_ts, blobs, keys, status=201, **fields):
        body = {"thread_ts": thread_ts, "parent_ts": parent_ts, "checkpoint": {}, "channel_blobs": blobs}
        return self.post("checkpoints/", {**body, "channel_keys": keys, **fields}, status)

    def hosted_by(self, agent="chat"):
        """Take over a workflow that was written from outside."""
        self.api.call("PATCH", self.path, {"agent": agent})
        return self

    def say(self, content=None, status=200, **body):
        return self.post("messages/", {"content": content, **body} if content else body, status, wait="true")

    def answer(self, question, option, status=200, **body):
        chosen = {
            "message_id": question["message_id"],
            "option_id": question["clarification"]["options"][option]["id"],
        }
        return self.say(status=status, clarification_answer=chosen, **body)

    @property
    def status(self):
        return self.get()["status"]


def _not_json(constant):
    raise AssertionError(f"{constant} is not JSON")


def texts(messages):
    return [each["content"] for each in messages]


def packed(data):
    return base64.b64encode(
        zlib.compress(data if isinstance(data, bytes) else json.dumps(data).encode())
    ).decode()


def append(channel, value):
    return {
        "channel": channel,
        "version": "1",
        "write_type": "json",
        "step_action": "conversation",
        "data": packed(value),
    }


def replace(channel, value):
    return {**append(channel, value), "step_action": "compaction"}


def said(*contents):
    """Messages that alternate between the user and the agent. Each one's text is also its id."""
    return [
        {"id": text, "role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(contents)
    ]


def set_flag(name, everyone):
    Flag.objects.update_or_create(name=name, defaults={"everyone": everyone})


def command(*arguments):
    output = io.StringIO()
    call_command(*map(str, arguments), stdout=output)
    return output.getvalue()


def eventually(check, seconds=30, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return result
