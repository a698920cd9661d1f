"""A message as a branch shows it, and as the API sends it."""

from dataclasses import dataclass, field
from typing import Any

from chat.messages.message import ANSWER, QUESTION, Message, made_id, preview
from chat.models import MessageNode, MessageRevision
from chat.tree.strands import Place, place_of

NOT_A_MESSAGE = Message("system", "")


@dataclass
class Entry:
    """A message as one branch shows it. `Conversation.fill` reads its text."""

    node: MessageNode
    rewrite: MessageRevision | None = None
    asked: MessageRevision | None = None
    next_user: "Entry | None" = None
    message: Message = field(default_factory=lambda: NOT_A_MESSAGE)
    result: Message | None = None  # of the clarification tool
    question: dict[str, Any] | None = None
    thread_ts: str = ""
    parent_ts: str | None = None
    alternatives: int = 0

    @property
    def id(self) -> str:
        return self.message.id or made_id(self.node.ident)

    @property
    def key(self) -> str:
        return f"{self.node.key:016x}"

    @property
    def place(self) -> Place:
        return place_of(self.node)

    @property
    def type(self) -> str:
        return "agent" if self.question else self.message.type

    @property
    def sub_type(self) -> str | None:
        return QUESTION if self.question else self.message.sub_type

    @property
    def preview(self) -> str:
        calls = ", ".join(f"{call['name']}(…)" for call in self.message.tool_calls)
        return preview(self.question["question"] if self.question else self.message.content or calls, 100)

    @property
    def clarification(self) -> dict[str, Any] | None:
        if self.question is None:
            return None
        reply = self.next_user and self.next_user.message
        chosen = None
        if reply and reply.sub_type == ANSWER:
            by, value = ("id", reply.answer.get("option_id")) if reply.answer else ("label", reply.content)
            chosen = next((option for option in self.question["options"] if option[by] == value), None)
        return {
            **self.question,
            "state": "answered" if chosen else "ignored" if reply else "open",
            "answer": chosen and {"option_id": chosen["id"], "label": chosen["label"]},
        }

    def as_json(self) -> dict[str, Any]:
        message = self.message
        return {
            "key": self.key,
            "message_id": self.id,
            "message_type": self.type,
            "message_sub_type": self.sub_type,
            "content": message.content,
            "tool_calls": message.tool_calls,
            "tool_call_id": message.tool_call_id,
            "tool_info": message.tool_info,
            "additional_context": message.context,
            "thread_ts": self.thread_ts,
            "parent_ts": self.parent_ts,
            "alternative_count": self.alternatives if self.alternatives or self.type == "user" else None,
            "clarification": self.clarification,
        }


@dataclass
class Alternative:
    fork_thread_ts: str
    entries: list[Entry]
    has_more: bool

    def as_json(self) -> dict[str, Any]:
        messages = [entry.as_json() for entry in self.entries]
        return {"fork_thread_ts": self.fork_thread_ts, "messages": messages, "has_more": self.has_more}
