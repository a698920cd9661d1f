"""A server that speaks OpenAI's and Anthropic's protocols, and refuses what they refuse."""

import json
import threading
import uuid
from dataclasses import dataclass
from enum import Enum, auto
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.provider_rules import anthropic_faults, openai_faults, signature


class End(Enum):
    """How a reply ends, if not normally."""

    LENGTH = auto()
    FILTER = auto()
    ABORT = auto()  # a reason that no provider documents
    ERROR = auto()  # an error event
    SILENCE = auto()  # the response ends in good order, before the stream's last events
    HANG_UP = auto()  # the connection breaks


@dataclass
class Refusal:
    words: str


@dataclass
class Thought:
    """Anthropic's signed thinking, or the `reasoning_content` of DeepSeek and local servers."""

    words: str


@dataclass
class Page:
    """What a web site answers."""

    status: int


class Provider(ThreadingHTTPServer):
    """A reply is an HTTP status, a `Page`, or a list of texts, `(tool, JSON)` calls, events and such."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies, self.requests = [], []
        self.rules = []  # more functions that yield a request's faults
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, address):
        """A client that cancels just hangs up."""

    @property
    def last(self):
        return json.dumps(self.requests[-1])


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers = self.headers
        anthropic = self.path.endswith("/messages")
        rules = [anthropic_faults if anthropic else openai_faults, *self.server.rules]
        if fault := next((fault for rule in rules for fault in rule(request)), None):
            return self._refuse(400, fault)
        reply = self.server.replies.pop(0) if self.server.replies else ["Done."]
        if isinstance(reply, int):
            return self._refuse(reply, "Slow down.")
        if isinstance(reply, Page):
            return self._send(reply.status, "text/html", "<!doctype html>\n<title>Welcome</title>\n")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        if End.HANG_UP in reply:
            self.send_header("Content-Length", str(10**6))
        self.end_headers()
        for event in (_anthropic if anthropic else _openai)(_paced(reply), request):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        return None

    def _refuse(self, status, text):
        self._send(status, "application/json", json.dumps(_error(text)))

    def _send(self, status, content_type, text):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(text.encode())


def _error(text):
    return {"type": "error", "error": {"type": "error", "message": text}}


def _paced(parts):
    for part in parts:
        if isinstance(part, threading.Event):
            part.wait(60)
        else:
            yield part


def _openai(parts, request):
    base = {"id": uuid.uuid4().hex, "object": "chat.completion.chunk", "created": 0, "model": "m"}
    reason = "stop"
    for index, part in enumerate(parts):
        match part:
            case End.LENGTH | End.FILTER | End.ABORT:
                reason = {End.LENGTH: "length", End.FILTER: "content_filter", End.ABORT: "abort"}[part]
                break
            case End.ERROR:
                yield {"error": _error("Overloaded")["error"]}
                return
            case End.SILENCE | End.HANG_UP:
                return
            case Thought(words):
                delta = {"reasoning_content": words}
            case Refusal(words):
                delta = {"refusal": words}
            case (name, arguments):
                call = {"index": index, "id": uuid.uuid4().hex, "type": "function"}
                delta = {"tool_calls": [{**call, "function": {"name": name, "arguments": arguments}}]}
                reason = "tool_calls"
            case _:
                delta = {"content": part}
        yield {**base, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}
    yield {**base, "choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}


def _anthropic(parts, request):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": uuid.uuid4().hex, "type": "message", "role": "assistant", "model": "m", "content": []}
    yield {"type": "message_start", "message": {**message, "usage": usage}}
    ending = {"stop_reason": "end_turn"}
    for index, part in enumerate(parts):
        match part:
            case End.LENGTH | End.FILTER | End.ABORT:  # its filter reports a refusal
                reasons = {End.LENGTH: "max_tokens", End.FILTER: "refusal", End.ABORT: "abort"}
                ending = {"stop_reason": reasons[part]}
                break
            case End.ERROR:
                yield _error("Overloaded")
                return
            case End.SILENCE | End.HANG_UP:
                return
            case Refusal(words):
                ending = {"stop_reason": "refusal", "stop_details": {"type": "refusal", "explanation": words}}
                break
            case Thought(words):
                block = {"type": "thinking", "thinking": words, "signature": ""}
                delta = {"type": "signature_delta", "signature": signature(request, len(request["messages"]))}
            case (name, arguments):
                block = {"type": "tool_use", "id": uuid.uuid4().hex, "name": name, "input": {}}
                delta = {"type": "input_json_delta", "partial_json": arguments}
                ending = {"stop_reason": "tool_use"}
            case _:
                block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": part}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}
