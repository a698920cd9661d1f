"""A conversation that has been read from a file, in whatever format, and is ready to be stored."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from chat.messages.message import Message

# The key under which a message keeps the fields of another program that have no meaning here.
SOURCE = "source_fields"


class Note(NamedTuple):
    """Something that was left out or changed. The summary gathers the notes with the same `what`."""

    what: str
    where: str = ""


@dataclass
class Line:
    """One message of the file."""

    # Several where the file's message holds tool results or follows a system prompt. The last is its own.
    messages: list[Message]
    parent: int | None  # the index of another line
    given_id: str | None  # with the fingerprint, what a later import knows it by
    fingerprint: int
    number: int  # its place in the file, for a note

    @property
    def message(self) -> Message:
        return self.messages[-1]


@dataclass
class Transcript:
    thread_id: str
    title: str
    lines: list[Line]
    order: list[int]  # of the lines: parents first, and older siblings first
    chosen: int | None = None  # the leaf of the branch that was open, where the file names one
    created_at: datetime | None = None
    updated_at: datetime | None = None
    agent: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    former_id: str | None = None  # the `thread_id` under which the first release stored it, if another
    notes: list[Note] = field(default_factory=list)
