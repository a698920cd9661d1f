"""A server that speaks OpenAI's and Anthropic's streaming protocols, and refuses a dangling call."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Provider(ThreadingHTTPServer):
    """A reply is an HTTP status, or a list of texts, `(tool, JSON)` calls and events to wait for."""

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


def _dangling(messages):
    waiting = set()
    for message in messages:
        blocks = message["content"] if isinstance(message["content"], list) else []
        results = {message.get("tool_call_id"), *(block.get("tool_use_id") for block in blocks)} - {None}
        if results - waiting or (waiting - results and message["role"] != "tool"):
            return True
        calls = [*message.get("tool_calls", []), *(block for block in blocks if block["type"] == "tool_use")]
        waiting = (waiting - results) | {call["id"] for call in calls}
    return bool(waiting)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        if _dangling(request["messages"]):
            return self._refuse(400, "A tool call has no result.")
        reply = self.server.replies.pop(0) if self.server.replies else ["Done."]
        if isinstance(reply, int):
            return self._refuse(reply, "Slow down.")
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in (_anthropic if self.path.endswith("/messages") else _openai)(_paced(reply)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        return None

    def _refuse(self, status, text):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps({"type": "error", "error": {"type": "error", "message": text}}).encode())


def _paced(parts):
    for part in parts:
        if isinstance(part, threading.Event):
            part.wait(60)
        else:
            yield part


def _openai(parts):
    base, calls = {"id": uuid.uuid4().hex, "object": "chat.completion.chunk", "created": 0, "model": "m"}, 0
    for part in parts:
        delta = {"content": part}
        if isinstance(part, tuple):
            function = {"name": part[0], "arguments": part[1]}
            delta = {
                "tool_calls": [
                    {"index": calls, "id": uuid.uuid4().hex, "type": "function", "function": function}
                ]
            }
            calls += 1
        yield {**base, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}
    yield {**base, "choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}]}


def _anthropic(parts):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {
        "id": uuid.uuid4().hex,
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [],
        "usage": usage,
    }
    yield {"type": "message_start", "message": message}
    for index, part in enumerate(parts):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": part}
        if isinstance(part, tuple):
            block = {"type": "tool_use", "id": uuid.uuid4().hex, "name": part[0], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": part[1]}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}
    yield {"type": "message_stop"}
