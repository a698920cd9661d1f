"""Records what this checkout's `RemoteSaver` sends and gets, so that later servers can be held to it:

    python -m tests.production.clients.record URL TOKEN tests/production/clients/RELEASE.jsonl

The token's owner must have no workflows. A recording of a release is never changed.
"""

import base64
import json
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
from langgraph.types import Command

from checkpoints.client import RemoteSaver
from checkpoints.errors import CheckpointConflict
from tests.support import graphs
from tests.support.graphs import put, say


def thread(name):
    return {"configurable": {"thread_id": name}}


def use_every_call(saver):
    say(graphs.nested_approval.compile(saver), "hi", thread("paused"), durability="sync")
    graphs.nested_approval.compile(saver).invoke(Command(resume="yes"), thread("paused"), durability="sync")
    for n in range(2):
        say(graphs.delta_echo.compile(saver), f"Say {n}", thread("delta"), durability="sync")
    large = " ".join(map(str, range(1500)))
    first = put(saver, thread("edits"), {"list": [1, 2, 3], "map": {"a": [1], "b": 2}, "large": large})
    second = put(saver, first, {"list": [1, 9, 3], "map": {"c": 3, "a": [1, 2]}}, {"run_id": "doomed"})
    third = put(saver, second, {"list": [1, 9, 3, 4], "large": f"{large}!"}, {"score": 1})
    saver.put_writes(third, [("large", large)], "task")
    with suppress(CheckpointConflict):
        put(saver, second, {"list": []}, id=third["configurable"]["checkpoint_id"])
    list(saver.list(None, filter={"score": 1}))
    saver.copy_thread("edits", "copy")
    saver.delete_for_runs(["doomed"])
    list(saver.list(thread("edits")))
    saver.prune(["copy"])
    list(saver.list(thread("copy")))
    saver.delete_thread("edits")
    put(saver, third, {"list": [1, 9, 3, 4, 5]})  # its parent is gone, so it is sent again whole
    saver.get_tuple(thread("edits"))


def main(url, token, path):
    class Recorder(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            answer = httpx.post(url + self.path, content=body, headers=dict(self.headers))
            call = {"path": self.path, "status": answer.status_code, "type": answer.headers["Content-Type"]}
            bodies = {"request": base64.b64encode(body), "answer": base64.b64encode(answer.content)}
            print(json.dumps({**call, **{name: data.decode() for name, data in bodies.items()}}), file=file)
            self.send_response(answer.status_code)
            self.send_header("Content-Type", call["type"])
            self.end_headers()
            self.wfile.write(answer.content)

    with open(path, "x") as file, HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        use_every_call(RemoteSaver(f"http://127.0.0.1:{server.server_port}", token))


if __name__ == "__main__":
    main(*sys.argv[1:])
