"""A server that speaks OpenAI's and Anthropic's protocols, and refuses what they refuse."""

import json
import threading
import uuid
from dataclasses import dataclass
from enum import Enum, auto
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.provider_rules import anthropic_faults, openai_faults


class End(Enum):
    """How a reply ends, if not normally."""

    LENGTH = auto()
    FILTER = auto()
    ERROR = auto()  # an error event
    SILENCE = auto()  # the response ends in good order, before the stream's last events
    HANG_UP = auto()  # the connection breaks


@dataclass
class Refusal:
    words: str


@dataclass
class Thought:
    """Only Anthropic sends these."""

    words: str


class Provider(ThreadingHTTPServer):
    """A reply is an HTTP status, or a list of texts, `(tool, JSON)` calls, events to wait for, and such."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies, self.requests = [], []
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
        anthropic = self.path.endswith("/messages")
        if fault := next((anthropic_faults if anthropic else openai_faults)(request["messages"]), None):
            return self._refuse(400, fault)
        reply = self.server.replies.pop(0) if self.server.replies else ["Done."]
        if isinstance(reply, int):
            return self._refuse(reply, "Slow down.")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        if End.HANG_UP in reply:
            self.send_header("Content-Length", str(10**6))
        self.end_headers()
        for event in (_anthropic if anthropic else _openai)(_paced(reply)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        return None

    def _refuse(self, status, text):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(_error(text)).encode())


def _error(text):
    return {"type": "error", "error": {"type": "error", "message": text}}


def _paced(parts):
    for part in parts:
        if isinstance(part, threading.Event):
            part.wait(60)
        else:
            yield part


def _openai(parts):
    base = {"id": uuid.uuid4().hex, "object": "chat.completion.chunk", "created": 0, "model": "m"}
    reason = "stop"
    for index, part in enumerate(parts):
        match part:
            case End.LENGTH | End.FILTER:
                reason = "length" if part is End.LENGTH else "content_filter"
                break
            case End.ERROR:
                yield {"error": _error("Overloaded")["error"]}
                return
            case End.SILENCE | End.HANG_UP:
                return
            case Thought():
                continue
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


def _anthropic(parts):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": uuid.uuid4().hex, "type": "message", "role": "assistant", "model": "m", "content": []}
    yield {"type": "message_start", "message": {**message, "usage": usage}}
    ending = {"stop_reason": "end_turn"}
    for index, part in enumerate(parts):
        match part:
            case End.LENGTH | End.FILTER:  # its filter reports a refusal
                ending = {"stop_reason": "max_tokens" if part is End.LENGTH else "refusal"}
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
                delta = {"type": "signature_delta", "signature": "signed"}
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
