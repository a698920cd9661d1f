"""Histories that are hard to make a message tree of, and what each of their branches must read as."""

import base64
from typing import NamedTuple


def png(word):
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + word.encode()).decode()


def user(text, image=None, **fields):
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{png(image or '')}"}}
    content = [{"type": "text", "text": text}, picture] if image else text
    return {"role": "user", "content": content, **fields}


def agent(content, **fields):
    return {"role": "assistant", "content": content, **fields}


class History(NamedTuple):
    steps: list  # for checkpoints "1", "2"…: the parent, and the messages
    branches: dict  # by head: each message's text, with the word in its image

    def post(self, thread):
        for number, (parent, messages) in enumerate(self.steps, 1):
            thread.put(str(number), parent, {"messages": messages})


def in_a_row(states, reads):
    steps = [(str(n) if n else None, messages) for n, messages in enumerate(states)]
    return History(steps, {str(len(steps)): reads})


def growing(*messages):
    return [list(messages[: n + 1]) for n in range(len(messages))]


def read(thread, head):
    """A branch as `History.branches` spells it."""

    def spelled(message):
        urls = [part["url"] for part in message["parts"] if part["type"] == "image"]
        words = [thread.api.client.get(url).getvalue()[8:].decode() for url in urls]
        return "+".join([message["content"], *words])

    return [spelled(message) for message in thread.messages(head=head)]


_THOUGHT = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "A cat."}]
_NOTES = [
    {"type": "text", "text": "Read"},
    {"type": "text-plain", "text": "notes", "mime_type": "text/plain"},
]
_CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
_ASKED, _REPLIED = user("Q", id="q"), agent("A", id="a")
_LOGGED = {"message_type": "tool", "message_id": "t", "content": "Running"}

# The first release already gave these trees their shape, so their ids and keys must stay.
STABLE = {
    "one image": in_a_row(
        growing(user("Look", "cat", id="u"), agent(_THOUGHT, id="a"), user("Why?")),
        ["Look+cat", "A cat.", "Why?"],
    ),
    "one image and no ids": in_a_row(
        growing(user("Look", "cat"), agent(_THOUGHT), user("Why?")), ["Look+cat", "A cat.", "Why?"]
    ),
    "what used to read otherwise": in_a_row(
        growing(
            {"role": "user", "content": _NOTES},
            agent(None, function_call={"name": "f", "arguments": "{}"}),
            agent(None, tool_calls=[_CALL]),
            agent(None, refusal="No."),
            agent("So.", reasoning_content="Hm."),
        ),
        ["Read", "", "", "No.", "So."],
    ),
    "images dropped from old messages": in_a_row(
        [
            [user("1", "cat"), user("2", "dog"), agent("Pets.")],
            [user("1"), user("2"), agent("Pets."), user("3")],
        ],
        ["1", "2", "Pets.", "3"],
    ),
    "a list appended to itself": in_a_row(
        [[_ASKED, _REPLIED], [_ASKED, _REPLIED, _ASKED, _REPLIED, agent("More", id="m")]], ["Q", "A", "More"]
    ),
    "an updated log entry": in_a_row(growing(_ASKED, _LOGGED, {**_LOGGED, "content": "Done"}), ["Q", "Done"]),
    "a summary that keeps a reply": in_a_row(
        [[user("1"), agent("a"), user("2"), agent("b")], [user("So far"), agent("b")]],
        ["1", "a", "2", "b", "So far"],
    ),
    "an old message without an id rewritten": in_a_row(
        [[user("secret"), agent("a"), user("2")], [user("hidden"), agent("a"), user("2")]],
        ["hidden", "a", "2"],
    ),
}

CORRECTED = {
    "a fork with another image": History(
        [
            (None, []),
            ("1", [user("Look", "cat"), agent("A cat.")]),
            ("1", [user("Look", "dog"), agent("A dog.")]),
            ("1", [user("Look", "dog"), agent("A dog."), user("Sure?")]),
        ],
        {"2": ["Look+cat", "A cat."], "4": ["Look+dog", "A dog.", "Sure?"]},
    ),
    "another image under the same id": History(
        [(None, [user("Look", "cat", id="u")]), ("1", [user("Look", "dog", id="u")])],
        {"1": ["Look+cat"], "2": ["Look+dog"]},
    ),
    "another image in an older message": History(
        [(None, [user("Look", "cat", id="u"), _REPLIED]), ("1", [user("Look", "dog", id="u"), _REPLIED])],
        {"1": ["Look+cat", "A"], "2": ["Look+dog", "A"]},
    ),
    "replies with one id": in_a_row(
        growing(user("1"), agent("a", id="x"), user("2"), agent("b", id="x"), user("3"), agent("a", id="x")),
        ["1", "a", "2", "b", "3", "a"],
    ),
    "replies with one id, the second rewritten": in_a_row(
        [
            [user("1"), agent("a", id="x"), user("2"), agent("b", id="x")],
            [user("1"), agent("a", id="x"), user("2"), agent("B", id="x")],
        ],
        ["1", "a", "2", "B"],
    ),
    "a window of two": in_a_row(
        [[user("1"), agent("OK")], [user("2"), agent("OK")], [user("3"), agent("OK", name="spelled anew")]],
        ["1", "OK", "2", "OK", "3", "OK"],
    ),
    "a key called data": in_a_row(growing(user("hi", data={"k": 1}), agent("Hello")), ["hi", "Hello"]),
}
HISTORIES = STABLE | CORRECTED
