"""Reading transcript files: JSON Lines, a JSON array or one object, in OpenAI's chat format."""

import heapq
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import xxhash

from chat.messages.message import Message, read
from workflows import limits
from workflows.errors import Invalid

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_SPACE = re.compile(r"[\s\ufeff]*")  # joined files have a byte-order mark in the middle
_NEXT_CONVERSATION = re.compile(r"\n(?=\ufeff?[\[{])")


@dataclass
class Line:
    """A message of a transcript. `parent` is the index of another line."""

    message: Message
    parent: int | None


@dataclass
class Transcript:
    thread_id: str
    title: str
    lines: list[Line]  # in the file's order
    order: list[int]  # parents first, and siblings in the file's order


def conversations(text: str) -> Iterator[tuple[str, Any, int]]:
    """Each conversation's position, data and rough end. If it is not JSON, the data is the error."""
    decoder, at, line = json.JSONDecoder(), 0, 1
    loose: list[Any] = []
    while (start := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", at, start)
        try:
            data, at = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            data = Invalid(f"It is not valid JSON: {error}")
            resume = _NEXT_CONVERSATION.search(text, start)
            at = resume.end() if resume else len(text)
        if _is_message(data):
            loose.append(line)
        elif isinstance(data, list) and not any(map(_is_message, data)):
            for number, each in enumerate(data, 1):
                yield f"line {line}, conversation {number}", each, start + (at - start) * number // len(data)
        else:
            yield f"line {line}", data, at
        line += text.count("\n", start, at)
    if loose:
        problem = f"{len(loose)} lines hold one message each. Put a conversation's messages in one list."
        yield f"line {loose[0]}", Invalid(problem), at


def _is_message(data: Any) -> bool:
    return isinstance(data, dict) and "messages" not in data and ("role" in data or "content" in data)


def parse(data: Any) -> Transcript:
    if isinstance(data, Invalid):
        raise data
    data = {"messages": data} if isinstance(data, list) else data
    if not isinstance(data, dict) or not isinstance(data.get("messages"), list):
        raise Invalid("A conversation is an object with a list of `messages`, or a list of messages.")
    if not isinstance(data.get("title"), str | None):
        raise Invalid("`title` must be text.")
    given = data["messages"]
    messages = [_message(each, number) for number, each in enumerate(given, 1)]
    parents = _parents(given)
    thread_id = _id(data.get("id"), "The conversation's `id`")
    if not given and not thread_id:
        raise Invalid("The conversation has no messages and no id.")
    thread_id = thread_id or xxhash.xxh3_128_hexdigest(json.dumps(given, sort_keys=True).encode())
    limits.check_thread_id(thread_id)
    title = limits.storable(data.get("title") or "")[:255]
    return Transcript(thread_id, title, list(map(Line, messages, parents)), _order(parents))


def _message(data: Any, number: int) -> Message:
    if not isinstance(data, dict):
        raise Invalid(f"Message {number} is not an object.")
    limits.check_nesting(f"Message {number}", data)
    role = data.get("role")
    if not isinstance(role, str) or role.strip().lower() not in _ROLES:
        raise Invalid(f"Message {number} has the role {role!r}. Use one of: {', '.join(_ROLES)}.")
    content, calls = data.get("content"), data.get("tool_calls")
    if not isinstance(content, str | None) and not _all_of(content, str | dict):
        raise Invalid(f"The content of message {number} must be text, null or a list of parts.")
    if calls is not None and not _all_of(calls, dict):
        raise Invalid(f"The tool_calls of message {number} must be a list of objects.")
    message = read({**data, "role": role.strip().lower()})
    assert message
    if not all(call["name"] for call in message.tool_calls):
        raise Invalid(f"A tool call in message {number} has no name.")
    return message


def _all_of(value: Any, kind: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, kind) for each in value)


def _id(value: Any, what: str) -> str | None:
    if value is not None and type(value) not in (str, int):
        raise Invalid(f"{what} must be text or a whole number.")
    return None if value in (None, "") else str(value)


def _parents(given: list[dict[str, Any]]) -> list[int | None]:
    if not any("parent_id" in each for each in given):
        return [None, *range(len(given) - 1)][: len(given)]
    index_of: dict[str | None, int] = {}
    for index, each in enumerate(given):
        message_id = _id(each.get("id"), f"The id of message {index + 1}")
        if message_id and index_of.setdefault(message_id, index) != index:
            raise Invalid(
                f"Messages {index_of[message_id] + 1} and {index + 1} have the same id, {message_id!r}."
            )
    parents: list[int | None] = []
    for index, each in enumerate(given):
        parent_id = _id(each.get("parent_id"), f"The parent_id of message {index + 1}")
        if parent_id and parent_id not in index_of:
            raise Invalid(f"The parent_id of message {index + 1}, {parent_id!r}, is not in the conversation.")
        follows = index > 0 and "parent_id" not in each and "id" not in each
        parents.append(index - 1 if follows else index_of.get(parent_id))
    return parents


def _order(parents: list[int | None]) -> list[int]:
    children = defaultdict(list)
    for index, parent in enumerate(parents):
        children[parent].append(index)
    order, ready = [], children[None]
    while ready:
        order.append(heapq.heappop(ready))
        for child in children[order[-1]]:
            heapq.heappush(ready, child)
    if stranded := set(range(len(parents))) - set(order):
        raise Invalid(f"The parent_ids from message {min(stranded) + 1} form a cycle.")
    return order
