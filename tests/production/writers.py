"""Clients that write without pause, repeat a write until it is acknowledged, and check it afterwards."""

import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
from django.db import connection
from django.test import Client

from chat.models.uploads import Upload
from checkpoints.client import RemoteSaver
from tests.production.agents import nested_echo
from tests.support import graphs
from tests.support.api import append, eventually, said, texts

_TURNS_PER_THREAD = 10
_PAUSE = 0.2  # between polls, which would otherwise be most of the server's work


def long_text(name):
    """Long enough to be stored as chunks."""
    return f"{name}-{random.Random(name).randbytes(3000).hex()}"


class Writer:
    """A subclass has `write(name)`, which must be safe to repeat, and `check()`."""

    def __init__(self, client, name):
        self.client, self.name = client, name
        self.acknowledged, self.refusals = [], set()
        self.has_stopped = False

    def run(self, stop):
        try:
            self._write_until(stop)
        finally:
            self.has_stopped = True
            connection.close()

    def _write_until(self, stop):
        while not stop.is_set() and 404 not in self.refusals:
            name = f"{self.name}-{len(self.acknowledged):05}"
            try:
                self.write(name)
            except httpx.TransportError:
                self.refusals.add("no answer")
                time.sleep(_PAUSE)
            except httpx.HTTPStatusError as error:
                self.note_refusal(error.response)
            else:
                self.acknowledged.append(name)

    def note_refusal(self, response):
        self.refusals.add(response.status_code)
        assert response.status_code in (404, 503), response.text
        assert response.status_code != 503 or response.headers["Retry-After"]

    def call(self, method, path, body=None, **query):
        return self.client.request(method, path, json=body, params=query).raise_for_status().json()

    def path_to_new(self, thread_id, **fields):
        """The workflow's path. An earlier try may have created it already."""
        if path := self.path_of(thread_id):
            return path
        return f"workflows/{self.call('POST', 'workflows/', {'thread_id': thread_id, **fields})['id']}/"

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
        self.graph = nested_echo.compile(RemoteSaver(url, token, retries=1000))

    def write(self, name):
        config = {"configurable": {"thread_id": self.thread_id(len(self.acknowledged))}}
        graphs.say(self.graph, long_text(name), config)


class HostedAgent(_Talker):
    """The same agent in the server, which must finish each turn by itself."""

    def write(self, name):
        thread_id, text = self.thread_id(len(self.acknowledged)), long_text(name)
        path = self.path_to_new(thread_id, agent="nested_echo")
        if text not in self.texts(path):
            self.call("POST", f"{path}messages/", {"content": text})
        eventually(lambda: self.call("GET", path)["status"] != "running", 120, _PAUSE)
        assert self.call("GET", path)["status"] == "idle"


class Payer(Writer):
    """Has an agent pay each name with a tool. A subclass has `start`, which returns the id of the run.

    A run that is killed in the tool fails, and the next message follows it without a retry.
    """

    def __init__(self, client, name, ledger):
        super().__init__(client, name)
        self.ledger, self.runs = ledger, {}

    def write(self, name):
        thread_id = f"{self.name}-{len(self.acknowledged) // _TURNS_PER_THREAD}"
        if name not in self.runs:
            self.runs[name] = (thread_id, self.start(thread_id, name))
        eventually(lambda: self.run_of(name)["status"] not in ("queued", "running"), 120, _PAUSE)

    def run_of(self, name):
        thread_id, run_id = self.runs[name]
        return self.call("GET", f"{self.path_of(thread_id)}runs/{run_id}/")

    def check(self):
        payments = Counter(self.ledger.read_text().split())
        assert set(payments.values()) == {1}
        for name in self.acknowledged:
            run, shown = self.run_of(name), self.texts(self.path_of(self.runs[name][0]))
            assert shown.count(name) == 1
            _, *results = shown[shown.index(name) + 1 :][:2]
            if run["status"] == "succeeded":
                assert (payments[name], results) == (1, [f"Paid {name}"])
            else:
                assert run["status"] == "failed"
                assert "tools" in run["error"] or "pay" in run["error"]
                assert not (payments[name] and "not run" in "".join(results))


class HostedPayer(Payer):
    def start(self, thread_id, name):
        path = f"{self.path_to_new(thread_id, agent='paying')}messages/"
        response = self.client.post(path, json={"content": name}, headers={"Idempotency-Key": name})
        return response.raise_for_status().json()["run_id"]


class SdkPayer(Payer):
    """The SDK has no idempotency key, so this looks for the run of an earlier try first."""

    def start(self, thread_id, name):
        threads = "../langgraph/threads"
        self.call("POST", threads, {"thread_id": thread_id, "if_exists": "do_nothing"})
        for run in self.call("GET", f"{threads}/{thread_id}/runs"):
            if run["metadata"]["invoice"] == name:
                return run["run_id"]
        body = {"assistant_id": "paying", "input": {"messages": [name]}, "metadata": {"invoice": name}}
        return self.call("POST", f"{threads}/{thread_id}/runs", body)["run_id"]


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
        eventually(
            lambda: self.path_of(f"{name}-2") and Upload.objects.get().status == "finished", 120, _PAUSE
        )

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

    posted = None

    def write(self, name):
        path = self.path_to_new(name)
        if self.posted != name:  # what an unanswered deletion has removed cannot be posted again
            self.post(path, name)
            self.posted = name
        doomed = {"thread_ts": "3", "message_id": "doomed"}
        response = self.client.delete(f"{path}branches/", params=doomed)
        if response.status_code != 404:
            response.raise_for_status()

    def post(self, path, name):
        for thread_ts, parent_ts, answer in (("1", None, []), ("2", "1", ["kept"]), ("3", "1", ["doomed"])):
            messages = said(name, *answer)
            values = {"messages": messages, "notes": long_text(name) + thread_ts}
            body = {"thread_ts": thread_ts, "parent_ts": parent_ts, "checkpoint": {"channel_values": values}}
            self.call("POST", f"{path}checkpoints/", body)

    def check(self):
        for name in self.acknowledged:
            path = self.path_of(name)
            assert [node["preview"] for node in self.call("GET", f"{path}tree/")["nodes"]] == [name, "kept"]
            state = self.call("GET", f"{path}trace/", thread="latest")["channel_values"]
            assert state["notes"] == long_text(name) + "2"


class _Filler(Writer):
    def fill(self, name):
        path = self.path_to_new(name)
        values = {"messages": said(name, long_text(name))}
        self.call("POST", f"{path}checkpoints/", {"thread_ts": "1", "checkpoint": {"channel_values": values}})
        return path


class WorkflowDeleter(_Filler):
    def write(self, name):
        self.client.delete(self.fill(name)).raise_for_status()

    def check(self):
        assert [name for name in self.acknowledged if self.path_of(name)] == []


class Revisitor(_Filler):
    """Leaves conversations idle, so that they are packed, and comes back to export and read one."""

    def write(self, name):
        self.fill(name)
        self.check_one(random.Random(name).choice([*self.acknowledged, name]))

    def check_one(self, name):
        path, expected = self.path_of(name), [name, long_text(name)]
        assert texts(self.call("GET", f"{path}export/")["messages"]) == self.texts(path) == expected

    def check(self):
        for name in self.acknowledged:
            self.check_one(name)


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
    eventually(
        lambda: all(len(each.acknowledged) >= wanted[each] or each.has_stopped for each in writers), 120
    )
    assert not any(writer.has_stopped for writer in writers)
