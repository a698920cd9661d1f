import random
import subprocess
import sys
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urljoin

import httpx
import pytest
from langchain_core.messages import HumanMessage

from checkpoints.client import RemoteSaver
from tests.support import graphs, recorded
from tests.support.graphs import T, put, say
from tests.support.postgres import free_port
from threadfold.errors import BadToken, ThreadfoldError, TooLarge, Unavailable


@pytest.fixture
def proxy(url):
    """Passes requests on, notes their sizes, and then answers with the next of its `faults`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.sizes.append(len(body))
            answer = client.post(urljoin(url, self.path), content=body, headers=dict(self.headers))
            fault = server.faults.pop(0) if server.faults else None
            if fault == "hang":
                done.wait()
            if fault not in ("drop", "hang"):
                fault, headers = fault if isinstance(fault, tuple) else (fault, {})
                self.send_response(fault or answer.status_code)
                self.send_header("Content-Type", "text/html" if fault else answer.headers["Content-Type"])
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(b"<html>" if fault else answer.content)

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


@pytest.mark.parametrize("kind", ["routed", "fan_out"])
def test_a_state_that_travels_whole_is_not_uploaded_again(proxy, api, kind):
    history = [HumanMessage(random.Random(n).randbytes(500).hex(), id=str(n)) for n in range(500)]
    actor = recorded.Actor(getattr(recorded, kind), RemoteSaver(proxy.url, api.token), [])
    actor.graph.update_state(T, {"messages": history}, "__start__")
    for text in ("warm", "measured"):
        proxy.sizes.clear()
        actor.play([HumanMessage(text)], T)
    assert sum(proxy.sizes) < 80_000  # the state is 600 KB, and a turn stores it four to six times
    assert actor.graph.get_state(T).values["messages"] == actor.messages


@pytest.mark.parametrize("image_bytes", [20_000, pytest.param(10**6, marks=pytest.mark.soak)])
@pytest.mark.parametrize("stored_in_chunks", [True, False], ids=["chunks", "format 1"])
def test_a_thread_larger_than_a_request_enters_a_subgraph(
    url, api, settings, monkeypatch, image_bytes, stored_in_chunks
):
    settings.THREADFOLD_MAX_BODY_BYTES = 32 * image_bytes
    monkeypatch.setattr("threadfold.upload._MOST_IN_ONE_CALL", 16 * image_bytes)
    monkeypatch.setattr("threadfold.upload._BATCH_BYTES", 8 * image_bytes)
    saver, config, messages = RemoteSaver(url, api.token), T, []
    with monkeypatch.context() as released:
        if not stored_in_chunks:
            released.setattr("threadfold.chunks.LARGE", 10**9)
        for n in range(34):
            image = {"type": "image", "mime_type": "image/png"}
            image["base64"] = random.Random(n).randbytes(image_bytes // 2).hex()
            messages.append(HumanMessage([image], id=str(n)))
            config = put(saver, config, {"messages": messages}, {"step": n})
    actor = recorded.Actor(recorded.routed, saver, [])
    actor.play([HumanMessage("And now?")], T)
    assert actor.graph.get_state(T).values["messages"] == [*messages, *actor.messages[-2:]]


def test_chunks_that_go_between_two_requests_are_sent_again(url, api, monkeypatch):
    saver, value = RemoteSaver(url, api.token), " ".join(map(str, range(20_000)))
    put(saver, T, {"x": value})
    monkeypatch.setattr("checkpoints.store.chunks.uploads.lacking", lambda *_, **__: [])
    assert saver.get(put(saver, T, {"x": value[::-1]}))["channel_values"] == {"x": value[::-1]}


def test_behind_a_proxy_each_refusal_says_what_it_is(proxy, api, monkeypatch):
    pauses = []
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=pauses.append, time=time.time))
    saver, in_a_minute = RemoteSaver(proxy.url, api.token), formatdate(time.time() + 60, usegmt=True)
    proxy.faults += [408, (429, {"Retry-After": "7"}), (503, {"Retry-After": in_a_minute})]
    proxy.faults += [(503, {"Retry-After": "86400"}), (503, {"Retry-After": "soon"})]
    assert saver.get_tuple(T) is None
    assert pauses == [
        pytest.approx(0.1, abs=0.11),
        7,
        pytest.approx(45, abs=15),
        120,
        pytest.approx(3.3, abs=0.11),
    ]
    proxy.faults += [413, (308, {"Location": "https://chat.example.com/api/v1/saver/get/"}), 404]
    with pytest.raises(TooLarge, match="proxy"):
        saver.get_tuple(T)
    with pytest.raises(ThreadfoldError, match=r"redirects to https://chat\.example\.com\. "):
        saver.get_tuple(T)
    with pytest.raises(ThreadfoldError, match="Is that the address"):
        saver.get_tuple(T)


def test_it_goes_through_the_environments_proxy(proxy, url, api, monkeypatch):
    for name, value in {"http_proxy": proxy.url, "no_proxy": ""}.items():
        monkeypatch.setenv(name, value)
    assert RemoteSaver(url, api.token).get_tuple(T) is None
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert RemoteSaver(url, api.token).get_tuple(T) is None
    assert len(proxy.sizes) == 1


@pytest.mark.parametrize(
    ("no_proxy", "is_proxied"),
    [("127.0.0.0/8", False), ("example.com, 10.0.0.0/8 , 127.0.0.9/24", False), ("10.0.0.0/8,::1/128", True)],
)
def test_no_proxy_takes_ranges(proxy, url, api, monkeypatch, no_proxy, is_proxied):
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", no_proxy)
    assert RemoteSaver(url, api.token).get_tuple(T) is None
    assert bool(proxy.sizes) == is_proxied


def test_a_socks_proxy_is_refused_by_name_unless_the_server_is_exempt(proxy, url, api, monkeypatch):
    monkeypatch.setenv("http_proxy", proxy.url.replace("http://", "socks5h://ada:private@"))
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(ThreadfoldError, match=r"socks5h proxy.*add 127\.0\.0\.1 to NO_PROXY") as raised:
        RemoteSaver(url, api.token)
    assert "private" not in str(raised.value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert RemoteSaver(url, api.token).get_tuple(T) is None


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
    put(RemoteSaver(url, api.token), first, {"x": [3]})
    saver.prune(["t"])
    assert saver.get_tuple(put(saver, first, {"x": [1, 2]})).checkpoint["channel_values"] == {"x": [1, 2]}


@pytest.mark.parametrize("body", [b"", b"\xc1", b"\x80", b"\x81\xa7address\x01"])
def test_the_server_refuses_a_malformed_call(api, body):
    assert api.client.post("/api/v1/saver/get/", body, "application/msgpack").status_code == 400


@pytest.mark.slow
def test_a_new_process_without_django_resumes_an_interrupt(url, api):
    say(graphs.nested_approval.compile(RemoteSaver(url, api.token)), "hi")
    assert api.thread().status == "input_required"
    script = f"""
import sys
from langgraph.types import Command
from threadfold import RemoteSaver
from tests.support.graphs import T, nested_approval
nested_approval.compile(RemoteSaver({url!r}, {api.token!r})).invoke(Command(resume="yes"), T)
assert "django" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert (api.thread().texts(), api.thread().status) == (["hi", "You said yes"], "idle")
