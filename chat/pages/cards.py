"""Messages as the page shows them: a tool's result inside its call, an answer inside its question."""

from dataclasses import dataclass, field
from typing import Any

from chat.messages.message import ANSWER, Message
from chat.messages.questions import TOOL_NAME
from chat.pages.base import link
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry


@dataclass
class Switch:
    """The "2 / 3" beside a message with alternatives."""

    number: int
    count: int
    previous: str | None
    next: str | None
    other_head: str | None


@dataclass
class Call:
    id: str | None
    name: str
    args: Any
    result_entry: Entry | None = None
    result_follows: bool = False  # in a card of its own, which has room for a switch
    decision: str = ""  # what a person decided, if it needed approval. `args` are then those that ran.

    @property
    def result(self) -> Message | None:
        return self.result_entry.message if self.result_entry else None


@dataclass
class Card:
    entry: Entry
    switch: Switch | None
    calls: list[Call]
    folded: list[Entry] = field(default_factory=list)
    answer_switch: Switch | None = None
    answers: list[Any] = field(default_factory=list)  # see `interrupts.add_answers`

    @property
    def is_reply(self) -> bool:
        """Whether these are an agent's words to the user, and not a step on the way to them."""
        return self.entry.type == "agent" and not self.calls


def continues_a_card(entry: Entry) -> bool:
    return entry.type == "tool" or entry.sub_type == ANSWER


def cards(conversation: Conversation, entries: list[Entry]) -> list[Card]:
    shown: list[Card] = []
    for entry in entries:
        switch = _switch(conversation, entry)
        asker = next((card for card in reversed(shown) if card.entry.question), None)
        if asker and _answers(entry, asker.entry):
            asker.answer_switch = switch
            asker.folded.append(entry)
        elif shown and not switch and (call := _waiting_call(shown[-1], entry)):
            call.result_entry = entry
            shown[-1].folded.append(entry)
        else:
            caller = next((card for card in reversed(shown) if card.entry.type != "tool"), None)
            if caller and (call := _waiting_call(caller, entry)):
                call.result_follows = True
            shown.append(Card(entry, switch, _calls(entry)))
    return shown


def _answers(entry: Entry, question: Entry) -> bool:
    state = (question.clarification or {}).get("state")
    return question.next_user is entry and state in ("answered", "skipped")


def _waiting_call(card: Card, entry: Entry) -> Call | None:
    waiting = (call for call in card.calls if not call.result and call.id == entry.message.tool_call_id)
    return next(waiting, None) if entry.type == "tool" else None


def _calls(entry: Entry) -> list[Call]:
    message = entry.message
    if entry.type == "tool":  # its call is not on this page, or GitLab wrote the two as one
        info = message.tool_info if isinstance(message.tool_info, dict) else {}
        return [Call(None, info.get("name") or message.name or "Tool result", info.get("args"), entry)]
    asked = entry.result.tool_call_id if entry.result else None
    return [Call(**call) for call in message.tool_calls if (call["name"], call["id"]) != (TOOL_NAME, asked)]


def _switch(conversation: Conversation, entry: Entry) -> Switch | None:
    if not entry.alternatives:
        return None
    siblings = conversation.strands.siblings(entry.place)
    index = conversation.strands.sibling_index(entry.place)
    ends = [
        conversation.strands.newest_end(siblings[n]) if 0 <= n < len(siblings) else None
        for n in (index - 1, index + 1)
    ]
    heads = [end.header.thread_ts if end else None for end in ends]
    previous, following = (
        head and link(conversation.workflow, head=head, at=entry.node.depth) for head in heads
    )
    return Switch(index + 1, len(siblings), previous, following, heads[0] or heads[1])
