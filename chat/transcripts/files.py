"""Reading a file of any known format, plain or zipped. No database here."""

import io
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from chat.transcripts import formats
from chat.transcripts.attachments import attach
from chat.transcripts.jsonstream import Unreadable, conversations
from chat.transcripts.transcript import Note, Transcript
from chat.transcripts.zips import DAMAGED, Archive, SmallReads
from threadfold.errors import Invalid, ThreadfoldError

_MOST_HELD = 1000
_UNKNOWN = f"It is in no known format. {formats.KNOWN}"
_NO_CONVERSATIONS = Note("A file holds no conversations in a known format, and was left out.")
_NOT_READ = Note("A file in the ZIP is no conversation and no message's attachment, and was left out.")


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
            yield Found(self._name, Invalid("the file is empty."))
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
                yield from self._text(name, archive.open(entry))
            except ThreadfoldError as error:
                yield Found(name, error)
            except DAMAGED as error:
                yield Found(name, Invalid(f"The ZIP is damaged here ({error})."))
        if not self._recognised:
            yield Found(self._name, Invalid(f"No conversation could be read from the ZIP. {formats.KNOWN}"))
        for name in archive.unread:
            if name in archive.zips:
                yield Found(f"{self._name}, {name}", Invalid("It is another ZIP. Unpack it, and import it."))
            elif self._recognised:
                yield Found(f"{self._name}, {name}", _NOT_READ)

    def _text(self, name: str, stream: IO[bytes]) -> Iterator[Found]:
        """Errors wait until something is recognised, so that a file of another kind gets just one."""
        start, recognised, passed_over = self._done, False, 0
        held: list[Found] = []
        for position, data, end in conversations(io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape")):
            self._done, where = start + end, f"{name}, {position}"
            if parse := formats.parser_for(data):
                yield from held
                if passed_over:
                    yield Found(where, Invalid(f"{passed_over:,} more values before this could not be read."))
                held, passed_over, recognised, self._recognised = [], 0, True, True
                try:
                    transcript = parse(data)
                    attach(transcript, self._archive)
                except ThreadfoldError as error:
                    yield Found(where, error)
                else:
                    yield Found(where, transcript)
                continue
            problem = Found(where, data if isinstance(data, Invalid) else Invalid(_UNKNOWN))
            if recognised:
                yield problem
            elif len(held) < _MOST_HELD:
                held.append(problem)
            else:
                passed_over += 1
        if not recognised:
            yield self._nothing_known(name, held)

    def _nothing_known(self, name: str, problems: list[Found]) -> Found:
        if not problems:
            return Found(name, _NO_CONVERSATIONS)
        where, first = problems[0]
        if self._archive and not isinstance(first, Unreadable):  # such as the account's details
            return Found(name, _NO_CONVERSATIONS)
        if str(first) == _UNKNOWN:
            return Found(name, first)
        return Found(where, Invalid(f"{first} No conversation was found in the file. {formats.KNOWN}"))
