"""A message as a branch shows it, and as the API sends it."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from django.urls import reverse

from chat.messages import answers, endings
from chat.messages.message import QUESTION, Message, ident_of, made_id, preview
from chat.messages.parts import Part, filename, is_attachment, stored_hash
from chat.models import MessageNode, MessageRevision
from chat.tree.fields import message_json
from chat.tree.stored import NOT_A_MESSAGE
from chat.tree.strands import Place, place_of
from threadfold.values import hash64, pack
from workflows.limits import storable

_HEADING_MARKS = re.compile(r"^#{1,6} ", re.MULTILINE)
_INLINE_MARKS = re.compile(r"(\*\*?|`)([^\s*`](?:.{0,200}?\S)??)\1")
_PREVIEWED = 2000  # characters, more than any preview needs
_UUID6 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-6([0-9a-f]{3})-[0-9a-f]{4}-[0-9a-f]{12}")
_UUID_EPOCH = datetime(1582, 10, 15, tzinfo=UTC)


@dataclass(eq=False)
class Entry:
    """A message as one branch shows it. `Conversation.fill` reads its text."""

    node: MessageNode
    rewrite: MessageRevision | None = None  # points to its newest text on this branch
    asked: MessageRevision | None = None  # points to the tool result that makes it a question
    next_user: "Entry | None" = field(default=None, repr=False)  # the user's next message on this branch

    # Set by `Conversation.fill`.
    message: Message = field(default_factory=lambda: NOT_A_MESSAGE)
    result: Message | None = None  # of the clarification tool
    question: dict[str, Any] | None = None
    workflow_id: int = 0
    thread_ts: str = ""
    parent_ts: str | None = None
    alternatives: int = 0

    # Set by `versions.unfolded`.
    parent: "Entry | None" = field(default=None, repr=False)
    copy: int = 0  # numbers the entries of one node
    shown_at: str = ""  # the end of a branch that has this text, if branches can differ

    @property
    def id(self) -> str:
        """Its own id, unless it has none or an earlier message of the branch has the same."""
        own = self.message.id
        return own if own and ident_of(own) == self.node.ident else made_id(self.node.ident)

    @property
    def address_id(self) -> str:
        """An id that finds this message and that a URL can hold, which its own may not."""
        return self.id if storable(self.id) == self.id else made_id(self.node.ident)

    @property
    def key(self) -> str:
        key = hash64(pack([self.node.key, self.copy])) if self.copy else self.node.key
        return f"{key:016x}"

    @property
    def digest(self) -> int:
        """The digest of its text on this branch, which is known without reading the text."""
        return (self.rewrite or self.node).digest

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
        """The first words of its text, as the API gives them."""
        return self._preview_of(self.message.content)

    @property
    def plain_preview(self) -> str:
        """The first words of its text without Markdown's marks, as a page shows them."""
        text = self.message.content
        if self.type in ("agent", "system"):
            text = _INLINE_MARKS.sub(r"\2", _HEADING_MARKS.sub("", text[:_PREVIEWED]))
        return self._preview_of(text)

    def _preview_of(self, text: str) -> str:
        if self.question:
            return preview(self.question["question"], 100)
        calls = ", ".join(f"{call['name']}(…)" for call in self.message.tool_calls)
        attached = (
            f"[{filename(part) or part['type']}]" for part in self.message.parts if is_attachment(part)
        )
        return preview(text or calls or " ".join(attached), 100)

    @property
    def clarification(self) -> dict[str, Any] | None:
        if self.question is None:
            return None
        return answers.clarification(self.question, self.next_user.message if self.next_user else None)

    @property
    def incomplete(self) -> endings.Incomplete | None:
        return endings.incomplete(self.message.stored) if self.message.type == "agent" else None

    @property
    def incomplete_reason(self) -> str | None:
        incomplete = self.incomplete
        return incomplete.reason if incomplete else None

    @property
    def parts(self) -> list[Part]:
        """The message's parts, with our address for each stored attachment in place of its base64."""
        return [self._linked(part) if "base64" in part else part for part in self.message.parts]

    def _linked(self, part: Part) -> Part:
        rest = {key: value for key, value in part.items() if key != "base64"}
        return {**rest, "url": self.attachment_url(part)}

    def attachment_url(self, part: Part) -> str | None:
        """`None` unless the message itself holds the attachment."""
        name = stored_hash(part)
        return name and reverse("attachment", args=[self.workflow_id, f"{self.node.key:016x}", name])

    @property
    def created_at(self) -> datetime | None:
        """The message's own date, else its checkpoint's. `created_at: null` says that nobody knows."""
        if (own := self.message.created_at) or "created_at" in self.message.fields:
            return own
        return _time_of(self.thread_ts)

    @property
    def created_at_iso(self) -> str | None:
        time = self.created_at
        return time.isoformat().replace("+00:00", "Z") if time else None

    @property
    def alternative_count(self) -> int | None:
        return self.alternatives if self.alternatives or self.type == "user" else None

    def as_json(self) -> dict[str, Any]:
        return message_json(self)


@dataclass
class Alternative:
    fork_thread_ts: str
    entries: list[Entry]
    has_more: bool

    def as_json(self) -> dict[str, Any]:
        messages = [entry.as_json() for entry in self.entries]
        return {"fork_thread_ts": self.fork_thread_ts, "messages": messages, "has_more": self.has_more}


def _time_of(thread_ts: str) -> datetime | None:
    """LangGraph's checkpoint ids are UUIDs of version 6, which begin with the time in tenths of a µs."""
    match = _UUID6.fullmatch(thread_ts)
    return _UUID_EPOCH + timedelta(microseconds=int("".join(match.groups()), 16) // 10) if match else None
