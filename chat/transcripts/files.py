"""Reading a file of any known format, plain or zipped. No database here."""

import io
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from chat.messages.loose import first_text, object_of
from chat.transcripts import formats
from chat.transcripts.attachments import attach
from chat.transcripts.jsonstream import Unreadable, conversations, is_message
from chat.transcripts.transcript import Note, Transcript
from chat.transcripts.zips import DAMAGED, Archive, SmallReads
from threadfold.errors import Invalid, ThreadfoldError

_MOST_HELD = 1000
_NOT_AN_EXPORT = (
    "This is not a chat export. Upload the ZIP or conversations.json that ChatGPT or Claude exports, a JSON "
    "export of Open WebUI, LibreChat or Threadfold, or a JSON list of messages."
)
_NOT_READ = Note("A file in the ZIP was skipped, because it is neither a conversation nor attached to one.")
# The start of JSON that holds an object. The zero bytes and the two marks are those of UTF-16.
_JSON = re.compile(rb"""[\s\[\0\xef\xbb\xbf\xfe\xff]*\{[\s\0]*["']""")


class Found(NamedTuple):
    where: str
    what: Transcript | ThreadfoldError | Note


class File:
    """Iterating gives each conversation, and each thing that is none, in order."""

    def __init__(self, name: str, stream: Any, size: int) -> None:
        """`stream` is a binary file. Only a ZIP needs it to be seekable."""
        self._name, self._stream, self._size = name, stream, size
        self._done = 0
        self._archive: Archive | None = None
        self._recognised = False  # whether anything so far was in a known format

    @property
    def progress(self) -> float:
        """Roughly how much has been read, from 0 to 1."""
        return min(self._done / self._size, 1) if self._size else 0

    def __iter__(self) -> Iterator[Found]:
        stream = SmallReads(self._stream)
        beginning = stream.peek()
        if beginning.startswith(b"PK"):
            yield from self._zipped(stream)
        elif not beginning.decode("utf-8-sig", "replace").strip() and len(beginning) >= self._size:
            yield Found(self._name, Invalid("The file is empty."))
        elif _JSON.match(beginning) and b"\0" in beginning[:4]:
            yield Found(self._name, Invalid("The file is in UTF-16. Save the file as UTF-8."))
        else:
            yield from self._text(self._name, stream)

    def _zipped(self, stream: SmallReads) -> Iterator[Found]:
        try:
            archive = self._archive = Archive(stream)
        except ThreadfoldError as error:
            yield Found(self._name, error)
            return
        self._size = sum(entry.file_size for entry in archive.texts)
        for entry in archive.texts:
            name = f"{self._name}, {entry.filename}"
            try:
                for found in self._text(name, archive.open(entry)):
                    if found.what is _NOT_READ:  # reported below, unless the whole ZIP is no export
                        archive.unread[entry.filename] = None
                    else:
                        yield found
            except ThreadfoldError as error:
                yield Found(name, error)
            except DAMAGED as error:
                yield Found(name, Invalid(f"The ZIP is damaged here ({error})."))
        if not self._recognised:
            yield Found(self._name, Invalid(_NOT_AN_EXPORT))
        for name in archive.unread:
            if name in archive.zips:
                yield Found(f"{self._name}, {name}", Invalid("It is another ZIP. Unpack it, and import it."))
            elif self._recognised:
                yield Found(f"{self._name}, {name}", _NOT_READ)

    def _text(self, name: str, stream: Any) -> Iterator[Found]:
        """Errors wait until something is recognised, so that a file of another kind gets just one."""
        start, recognised, is_json = self._done, False, _JSON.match(stream.peek())
        held: list[Found] = []
        for position, data, end in conversations(io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape")):
            self._done = start + end
            where, parse = f"{name}, {position}", formats.parser_for(data)
            if parse:
                recognised = self._recognised = True
            held.append(self._parsed(where, parse, data) if parse else _not_a_conversation(where, data))
            if recognised:
                yield from held
                held = []
            elif len(held) > _MOST_HELD:
                break
        if recognised:
            return
        first = held[0].what if held and is_json else None
        if isinstance(first, Unreadable) or (isinstance(first, _Loose) and not self._archive):
            yield held[0]
        elif not self._archive:
            yield Found(name, Invalid(_NOT_AN_EXPORT) if held else Note("A file holds no conversations."))
        elif held:
            yield Found(name, _NOT_READ)

    def _parsed(self, where: str, parse: Callable[[Any], Transcript], data: Any) -> Found:
        try:
            transcript = parse(data)
            attach(transcript, self._archive)
        except ThreadfoldError as error:
            return Found(where, error)
        return Found(where, transcript)


class _Loose(Invalid):
    """A message outside any conversation."""


def _not_a_conversation(where: str, data: Any) -> Found:
    if isinstance(data, Unreadable):
        return Found(where, data)
    if is_message(data):
        return Found(where, _Loose("It is a single message. Put a conversation's messages in one list."))
    fields = object_of(data)
    title = first_text(fields, "title", "name")
    holds_more = any(each and isinstance(each, list | dict) for each in fields.values())
    if title and "id" in fields and not holds_more:  # ChatGPT lists its projects among the conversations
        return Found(f"{where} ({title[:60]!r})", Note("An entry has no messages, and was skipped."))
    return Found(where, Invalid("It is not a conversation, which has a list of “messages”."))
