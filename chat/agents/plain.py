"""Ever plainer forms of a request, for a provider that has refused it.

A plain form is text in which the user and the model take turns. It has no reasoning, no names and no tool
calls, so no provider's rule about those can apply to it. Later forms also lose attachments, and then length.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple

from django.template.defaultfilters import pluralize
from django.utils.text import get_text_list
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from chat.agents import content
from chat.agents.history import GO_ON, SUMMARY_HEADING
from chat.messages.parts import Part

_SHORTEST_FORM = 500  # characters. A provider that refuses this little has another reason than length.
_SHORTEST_EXCERPT = 200


class Form(NamedTuple):
    messages: list[BaseMessage]
    notice: str  # tells the user what was left out, and is empty if nothing was


@dataclass(frozen=True)
class _Text:
    """One message. `kind` is its LangChain type."""

    kind: str
    text: str
    media: list[Part] = field(default_factory=list)


def plain_forms(messages: Sequence[BaseMessage]) -> Iterator[Form]:
    """`messages` come from `provider_ready`. A form can be equal to the one before it."""
    whole = list(_as_texts(messages))
    reasoning = ["the model's earlier reasoning"] if any(map(content.has_reasoning, messages)) else []
    yield _form(whole, reasoning)

    with_media = [index for index, each in enumerate(whole) if each.media]
    for places in (with_media[:-1], with_media):  # the newest attachments are probably the ones in question
        texts = [_without_media(each) if index in places else each for index, each in enumerate(whole)]
        left_out = reasoning + _counted(sum(len(whole[index].media) for index in places), "attachment")
        yield _form(texts, left_out)

    room = sum(len(each.text) for each in texts)
    while (room := room // 2) >= _SHORTEST_FORM:
        kept, lost = _cut(texts, room)
        yield _form(kept, left_out + lost)

    # A provider may also refuse an earlier message for what it says, however short that is.
    start = max(_requests_in(texts), default=0)
    turn = [each for index, each in enumerate(texts) if index >= start or each.kind == "system"]
    if len(turn) < len(texts):
        kept, lost = _cut(turn, 2 * _SHORTEST_FORM)
        yield _form(kept, [*left_out, "the conversation before your last message", *lost])


def _requests_in(texts: list[_Text]) -> list[int]:
    """The places of the user's own messages."""
    return [index for index, each in enumerate(texts) if each.kind == "human" and each.text != GO_ON]


def _as_texts(messages: Sequence[BaseMessage]) -> Iterator[_Text]:
    """A call is told together with its result, as the user's text. In its own, the model would imitate it."""
    arguments: dict[str | None, Any] = {}
    for message in messages:
        blocks = content.sendable(message)
        if isinstance(blocks, list):
            text = "\n".join(block["text"] for block in blocks if not content.is_media(block))
            yield _Text(message.type, text, list(filter(content.is_media, blocks)))
        elif isinstance(message, ToolMessage):
            given = json.dumps(arguments.get(message.tool_call_id), ensure_ascii=False, default=str)
            outcome = "It failed" if message.status == "error" else "It answered"
            text = f"[You called the tool {message.name} with {given}. {outcome}:]\n{blocks}"
            yield _Text("tool", content.encodable(text))
        elif blocks:
            yield _Text(message.type, f"[system] {blocks}" if message.type == "system" else blocks)
        if isinstance(message, AIMessage):
            arguments = {call["id"]: call["args"] for call in message.tool_calls}


def _without_media(message: _Text) -> _Text:
    notes = [content.left_out(part, "the model's provider refused it")["text"] for part in message.media]
    return _Text(message.kind, "\n".join([message.text, *notes]).strip())


def _cut(texts: list[_Text], room: int) -> tuple[list[_Text], list[str]]:
    """The messages that fit in `room` characters, and what was lost.

    The user's last message comes first, then a system prompt or summary, and then the rest from the newest.
    """
    requests = _requests_in(texts)
    opening = [n for n, each in enumerate(texts) if each.kind == "system" or SUMMARY_HEADING in each.text]
    kept: dict[int, _Text] = {}
    for index in dict.fromkeys([*requests[-1:], len(texts) - 1, *opening, *reversed(range(len(texts)))]):
        message, share = texts[index], room * 3 // 4  # one long message must leave room for others
        if len(message.text) > share and share < _SHORTEST_EXCERPT and len(texts) - 1 in kept:
            break
        kept[index] = replace(message, text=content.shortened(message.text, max(share, _SHORTEST_EXCERPT)))
        room -= len(kept[index].text)
    result: list[_Text] = []
    for is_kept, run in groupby(range(len(texts)), kept.__contains__):
        result += map(kept.__getitem__, run) if is_kept else [_Text("human", "[Messages are left out here.]")]
    shortened = _counted(sum(each != texts[index] for index, each in kept.items()), "long message")
    lost = _counted(len(texts) - len(kept), "earlier message")
    return result, lost + [f"the middle of {each}" for each in shortened]


def _form(texts: list[_Text], left_out: list[str]) -> Form:
    messages: list[BaseMessage] = [HumanMessage(GO_ON)] if texts[0].kind == "ai" else []
    for is_reply, run in groupby(texts, lambda each: each.kind == "ai"):
        turn = list(run)
        text = "\n\n".join(each.text for each in turn if each.text)
        blocks: list[Any] = [part for each in turn for part in each.media]
        if blocks and text:
            blocks.insert(0, {"type": "text", "text": text})
        messages.append(AIMessage(text) if is_reply else HumanMessage(blocks or text))
    listed = get_text_list([*left_out], "and")
    notice = f"The model could not take everything, so it answered without {listed}. Nothing was deleted."
    return Form(messages, notice if left_out else "")


def _counted(count: int, noun: str) -> list[str]:
    return [f"{count:,} {noun}{pluralize(count)}"] if count else []
