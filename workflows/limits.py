"""Checks of input against the limits."""

import json
import re
from typing import Any

from threadfold.errors import Invalid, TooLarge
from workflows.conf import options

MAX_ID_LENGTH = 255
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    """Replace the characters that a text column cannot hold."""
    return _UNSTORABLE.sub("\ufffd", text)


def check_name(field: str, text: str, longest: int | None = MAX_ID_LENGTH) -> None:
    if longest is not None and len(text) > longest:
        raise Invalid(f"{field} is longer than the limit of {longest:,} characters.", field=field)
    if _UNSTORABLE.search(text):
        raise Invalid(f"{field} holds a NUL or a lone surrogate.", field=field)


def check_thread_id(thread_id: str) -> None:
    if not thread_id:
        raise Invalid("thread_id is empty.", field="thread_id")
    check_name("thread_id", thread_id, options.MAX_THREAD_ID_LENGTH)


def check_namespace(checkpoint_ns: str) -> None:
    check_name("checkpoint_ns", checkpoint_ns, options.MAX_NAMESPACE_LENGTH)


def check_channel_count(count: int) -> None:
    if count > options.MAX_CHANNELS:
        raise Invalid(
            f"The checkpoint has more than the limit of {options.MAX_CHANNELS:,} channels.",
            field="checkpoint",
        )


def check_checkpoint_size(size: int) -> None:
    if size > options.MAX_CHECKPOINT_BYTES:
        raise TooLarge(
            f"The checkpoint is over the limit of {_bytes(options.MAX_CHECKPOINT_BYTES)}, decompressed."
        )


def check_body_size(size: int) -> None:
    if size > options.MAX_BODY_BYTES:
        raise TooLarge(f"The request body is larger than the limit of {_bytes(options.MAX_BODY_BYTES)}.")


def check_nesting(field: str, value: Any) -> None:
    level = [value]
    for _ in range(options.MAX_NESTING + 1):
        containers = [
            each.values() if type(each) is dict else each for each in level if type(each) in (dict, list)
        ]
        if not containers:
            return
        level = [inner for container in containers for inner in container]
    raise _too_deep(field)


def check_item_count(field: str, count: int) -> None:
    if count > options.MAX_ITEMS:
        raise Invalid(f"{field} holds more than the limit of {options.MAX_ITEMS:,} items.", field=field)


def check_new_messages(count: int) -> None:
    if count > options.MAX_NEW_MESSAGES:
        problem = f"The checkpoint adds more than the limit of {options.MAX_NEW_MESSAGES:,} messages."
        raise Invalid(problem, field="checkpoint")


def json_items(data: bytes) -> int:
    """Estimate how many values JSON holds without parsing it, which can take 30 times its size in memory."""
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    strings = unescaped.count(b'"') // 2
    if strings > 2 * options.MAX_ITEMS:  # even if half of them are keys
        return strings // 2 + 1
    between_strings = b"".join(unescaped.split(b'"')[::2])
    return sum(map(between_strings.count, (b",", b"]", b"}")))


def parse_json(field: str, data: bytes) -> Any:
    if len(data) > options.MAX_ITEMS:
        check_item_count(field, json_items(data))
    try:
        return json.loads(data.decode("utf-8-sig", "surrogatepass"))
    except RecursionError:
        raise _too_deep(field) from None
    except ValueError as error:
        raise Invalid(f"{field} is not valid JSON: {error}", field=field) from None


def _too_deep(field: str) -> Invalid:
    return Invalid(f"{field} is nested deeper than the limit of {options.MAX_NESTING} levels.", field=field)


def _bytes(count: int) -> str:
    return f"{count:,} bytes" if count % 2**20 else f"{count // 2**20} MiB"
