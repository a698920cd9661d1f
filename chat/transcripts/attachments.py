"""Putting the files that a ZIP holds into the messages that point to them."""

from dataclasses import replace
from typing import Any

from chat.messages.loose import objects_in
from chat.messages.message import read
from chat.transcripts.transcript import Note, Transcript
from chat.transcripts.zips import DAMAGED, Archive
from threadfold.errors import ThreadfoldError
from workflows.conf import options

_ABSENT = "An attachment is not in the export, so only its name was kept."
_TOO_MANY = "A conversation's attachments are too large together, so only the name of some was kept."
_UNREADABLE = "An attachment cannot be read from the ZIP, so only its name was kept."


def attach(transcript: Transcript, archive: Archive | None) -> None:
    room = options.MAX_CHECKPOINT_BYTES // 2  # a branch must fit in a checkpoint, and base64 adds a third
    for line in transcript.lines:
        for index, message in enumerate(line.messages):
            pointers = [block for block in objects_in(message.stored.get("content")) if _points(block)]
            for block in pointers:
                where = f"message {line.number}"
                size = archive.size_of(block["file_id"]) if archive else None
                if archive is None or size is None:
                    transcript.notes.append(Note(_ABSENT, where))
                elif size > room:
                    transcript.notes.append(Note(_TOO_MANY, where))
                else:
                    try:
                        block.update(archive.contents(block["file_id"]))
                        room -= size
                    except (*DAMAGED, ThreadfoldError):
                        transcript.notes.append(Note(_UNREADABLE, where))
            if pointers:
                line.messages[index] = replace(read(message.stored) or message, id=message.id)


def _points(block: dict[str, Any]) -> bool:
    return isinstance(block.get("file_id"), str) and block.keys().isdisjoint(("base64", "url", "text"))
