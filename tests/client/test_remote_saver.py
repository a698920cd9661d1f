import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from langchain_core.messages import HumanMessage

from checkpoints.client import RemoteSaver
from checkpoints.errors import BadToken, Unavailable
from tests.support import graphs
from tests.support.graphs import T, put, say
from tests.support.postgres import free_port


@pytest.fixture
def proxy(url):
    """Passes requests on, notes their sizes, and then answers with the next of its `faults`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.sizes.append(len(body))
            answer = client.post(url + self.path, content=body, headers=dict(self.headers))
            fault = server.faults.pop(0) if server.faults else None
            if fault == "hang":
                done.wait()
            if fault not in ("drop", "hang"):
                self.send_response(fault or answer.status_code)
                self.send_header("Content-Type", "text/html" if fault else answer.headers["Content-Type"])
                self.end_headers()
                self.wfile.write(answer.content)

    done = threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, httpx.Client() as client:
        server.sizes, server.faults, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        done.set()
        server.shutdown()


def test_a_step_uploads_as_much_at_1000_messages_as_at_10(proxy, api):
    graph, sent = graphs.echo.compile(RemoteSaver(proxy.url, api.token)), []
    for count in (10, 1000):
        config = {"configurable": {"thread_id": count}}
        graph.invoke({"messages": [HumanMessage(f"message {n}") for n in range(count)]}, config)
        proxy.sizes.clear()
        say(graphs.echo.compile(RemoteSaver(proxy.url, api.token)), "Say it", config)
        sent.append(sum(proxy.sizes))
    assert sent[1] < 1.05 * sent[0]


def test_it_repeats_a_request_whose_answer_was_lost(proxy, api):
    proxy.faults += [None, "drop", None, 502, None, 503, None, "drop"]
    say(graphs.echo.compile(RemoteSaver(proxy.url, api.token)), "Say 1")
    assert proxy.faults == []
    assert api.thread().texts() == ["Say 1", "1"]
    assert len(api.thread().get("checkpoints/")["results"]) == 3


def test_it_gives_up_on_a_server_that_hangs_or_is_away(proxy, api):
    proxy.faults.append("hang")
    for address in (proxy.url, f"http://127.0.0.1:{free_port()}"):
        with pytest.raises(Unavailable, match="Cannot reach Threadfold"):
            RemoteSaver(address, api.token, timeout=0.3, retries=0).get_tuple(T)


def test_it_reports_a_bad_token_in_plain_words(url):
    with pytest.raises(BadToken, match="did not accept the token"):
        RemoteSaver(url, "wrong").get_tuple(T)


def test_it_sends_the_whole_state_when_the_parent_is_gone(url, api):
    saver = RemoteSaver(url, api.token)
    first = put(saver, T, {"x": [1]})
    api.call("DELETE", api.thread().path, status=204)
    assert saver.get_tuple(put(saver, first, {"x": [1, 2]})).checkpoint["channel_values"] == {"x": [1, 2]}


@pytest.mark.parametrize("body", [b"", b"\xc1", b"\x80", b"\x81\xa7address\x01"])
def test_the_server_refuses_a_malformed_call(api, body):
    assert api.client.post("/api/v1/saver/get/", body, "application/msgpack").status_code == 400


def test_a_new_process_without_django_resumes_an_interrupt(url, api):
    say(graphs.nested_approval.compile(RemoteSaver(url, api.token)), "hi")
    assert api.thread().status == "input_required"
    script = f"""
import sys
from langgraph.types import Command
from checkpoints.client import RemoteSaver
from tests.support.graphs import T, nested_approval
nested_approval.compile(RemoteSaver({url!r}, {api.token!r})).invoke(Command(resume="yes"), T)
assert "django" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert (api.thread().texts(), api.thread().status) == (["hi", "You said yes"], "idle")
