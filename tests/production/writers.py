"""Clients that write without pause, repeat a write until it is acknowledged, and check it afterwards."""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
from django.db import connection
from django.test import Client
from langgraph.graph import START, MessagesState, StateGraph

from chat.models.uploads import Upload
from checkpoints.client import RemoteSaver
from tests.support import graphs
from tests.support.api import append, eventually, said, texts

_TURNS_PER_THREAD = 10
nested_echo = StateGraph(MessagesState).add_node("inner", graphs.echo.compile()).add_edge(START, "inner")


def long_text(name):
    """Long enough to be stored as chunks."""
    return f"{name}-{random.Random(name).randbytes(3000).hex()}"


class Writer:
    """A subclass has `write(name)`, which must be safe to repeat, and `check()`."""

    def __init__(self, client, name):
        self.client, self.name = client, name
        self.acknowledged, self.refusals = [], set()

    def run(self, stop):
        while not stop.is_set() and 404 not in self.refusals:
            name = f"{self.name}-{len(self.acknowledged):05}"
            try:
                self.write(name)
            except httpx.TransportError:
                self.refusals.add("no answer")
                time.sleep(0.05)
            except httpx.HTTPStatusError as error:
                self.note_refusal(error.response)
            else:
                self.acknowledged.append(name)
        connection.close()

    def note_refusal(self, response):
        self.refusals.add(response.status_code)
        assert response.status_code in (404, 503), response.text
        assert response.status_code != 503 or response.headers["Retry-After"]

    def call(self, method, path, body=None, **query):
        return self.client.request(method, path, json=body, params=query).raise_for_status().json()

    def path_of(self, thread_id):
        found = self.call("GET", "workflows/", thread_id=thread_id)["results"]
        return f"workflows/{found[0]['id']}/" if found else None

    def texts(self, path):
        return texts(self.call("GET", f"{path}messages/")["results"])


class Appender(Writer):
    """Appends to a branch of its own."""

    def __init__(self, client, workflow_id, name):
        super().__init__(client, name)
        self.path = f"workflows/{workflow_id}/"

    def write(self, name):
        body = {
            "thread_ts": name,
            "parent_ts": self.acknowledged[-1] if self.acknowledged else None,
            "channel_blobs": [append("messages", said(name)), append("beside", [name])],
            "channel_keys": ["messages", "beside"],
        }
        self.call("POST", f"{self.path}checkpoints/", body)

    def check(self):
        head = self.acknowledged[-1]
        state = self.client.get(f"{self.path}trace/", params={"thread": "latest", "head": head}).json()[
            "channel_values"
        ]
        assert texts(state["messages"]) == state["beside"] == self.acknowledged
        shown = self.client.get(f"{self.path}messages/", params={"head": head, "page_size": 1000}).json()[
            "results"
        ]
        assert texts(shown) == self.acknowledged[-1000:]


class _Talker(Writer):
    """Has an agent echo each name, in conversations of a few turns."""

    def thread_id(self, turn):
        return f"{self.name}-{turn // _TURNS_PER_THREAD}"

    def check(self):
        for first in range(0, len(self.acknowledged), _TURNS_PER_THREAD):
            names = self.acknowledged[first : first + _TURNS_PER_THREAD]
            path = self.path_of(self.thread_id(first))
            assert self.texts(path) == [long_text(name) for name in names for _ in ("asked", "echoed")]
            assert len(self.call("GET", f"{path}tree/")["nodes"]) == 2 * len(names)


class RemoteAgent(_Talker):
    """An agent with a subgraph, in this process. Its saver repeats its own calls."""

    def __init__(self, client, name, url, token):
        super().__init__(client, name)
        self.graph = nested_echo.compile(RemoteSaver(url, token, retries=50))

    def write(self, name):
        config = {"configurable": {"thread_id": self.thread_id(len(self.acknowledged))}}
        graphs.say(self.graph, long_text(name), config)


class HostedAgent(_Talker):
    """The same agent in the server, which must finish each turn by itself."""

    def write(self, name):
        thread_id, text = self.thread_id(len(self.acknowledged)), long_text(name)
        if not self.path_of(thread_id):
            self.call("POST", "workflows/", {"thread_id": thread_id, "agent": "nested_echo"})
        path = self.path_of(thread_id)
        if text not in self.texts(path):
            self.call("POST", f"{path}messages/", {"content": text})
        eventually(lambda: self.call("GET", path)["status"] != "running", 120)
        assert self.call("GET", path)["status"] == "idle"


class Importer(Writer):
    """Uploads files to the Import page, again if the server died before it had finished one."""

    def __init__(self, client, name, user):
        super().__init__(client, name)
        browser, csrf = Client(), "x" * 32
        browser.force_login(user)
        cookies = f"sessionid={browser.cookies['sessionid'].value}; csrftoken={csrf}"
        self.headers = {"Cookie": cookies, "X-CSRFToken": csrf}

    def conversations(self, name):
        return {f"{name}-{n}": [f"{name}-{n}", long_text(name), "Thanks"] for n in range(3)}

    def write(self, name):
        self.check_file(name, finished=False)
        Upload.objects.all().delete()  # or the page would wait for the dead one's lease
        lines = [
            json.dumps({"id": key, "messages": said(*each)}) for key, each in self.conversations(name).items()
        ]
        page, file = self.client.base_url.join("/imports/"), ("all.jsonl", "\n".join(lines))
        assert httpx.post(page, headers=self.headers, files={"file": file}, timeout=120).status_code == 302
        eventually(lambda: self.path_of(f"{name}-2") and Upload.objects.get().status == "finished", 120)

    def check_file(self, name, *, finished):
        """A conversation is stored whole or not at all."""
        for thread_id, expected in self.conversations(name).items():
            path = self.path_of(thread_id)
            assert self.texts(path) == expected if path else not finished

    def check(self):
        for name in self.acknowledged:
            self.check_file(name, finished=True)


class BranchDeleter(Writer):
    """Gives a question two answers that share chunks, and deletes one of them."""

    def write(self, name):
        path = (
            self.path_of(name) or f"workflows/{self.call('POST', 'workflows/', {'thread_id': name})['id']}/"
        )
        for thread_ts, parent_ts, answer in (("1", None, []), ("2", "1", ["kept"]), ("3", "1", ["doomed"])):
            messages = said(name, *answer)
            values = {"messages": messages, "notes": long_text(name) + thread_ts}
            body = {"thread_ts": thread_ts, "parent_ts": parent_ts, "checkpoint": {"channel_values": values}}
            self.call("POST", f"{path}checkpoints/", body)
        doomed = {"thread_ts": "3", "message_id": "doomed"}
        self.client.delete(f"{path}branches/", params=doomed).raise_for_status()

    def check(self):
        for name in self.acknowledged:
            path = self.path_of(name)
            assert [node["preview"] for node in self.call("GET", f"{path}tree/")["nodes"]] == [name, "kept"]
            state = self.call("GET", f"{path}trace/", thread="latest")["channel_values"]
            assert state["notes"] == long_text(name) + "2"


@contextmanager
def writing(writers):
    stop = threading.Event()
    with ThreadPoolExecutor(len(writers)) as pool:
        running = [pool.submit(writer.run, stop) for writer in writers]
        try:
            yield
        finally:
            stop.set()
        for each in running:
            each.result()


def progress(writers, more=1):
    """Wait until each has had `more` writes acknowledged."""
    wanted = {writer: len(writer.acknowledged) + more for writer in writers}
    eventually(lambda: all(len(writer.acknowledged) >= count for writer, count in wanted.items()), 120)
