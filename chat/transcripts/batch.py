"""Importing a whole file, one conversation after another."""

from collections.abc import Iterator
from typing import Any

from chat.transcripts.files import File
from chat.transcripts.importer import import_transcript
from chat.transcripts.summary import Summary
from chat.transcripts.transcript import Note, Transcript
from threadfold.errors import ThreadfoldError, Unavailable
from workflows.db import connections
from workflows.models import Workflow


def import_file(
    owner_id: Any, file: File, summary: Summary, most_messages: int | None = None
) -> Iterator[list[str | Note]]:
    """Count everything in `summary`. After each conversation, give its failure or its notes."""
    for where, found in file:
        problems: list[str | Note]
        if isinstance(found, Transcript) and most_messages and len(found.lines) > most_messages:
            limit = f"{most_messages:,} messages"
            problems = [f"{where}: It has more than the limit of {limit}. Import it with the command."]
        elif isinstance(found, Transcript):
            problems = _store(owner_id, found, where, summary)
        elif isinstance(found, Note):
            problems = [Note(found.what, where)]
        else:
            problems = [f"{where}: {found}"]
        for problem in problems:
            if isinstance(problem, Note):
                summary.note(problem)
            else:
                summary.fail(problem)
        yield problems


def _store(owner_id: Any, transcript: Transcript, where: str, summary: Summary) -> list[str | Note]:
    try:
        is_new, added = _import(owner_id, transcript)
    except Unavailable:  # every other conversation would fail too
        raise
    except ThreadfoldError as error:
        return [f"{where}: {error}"]
    summary.messages += added
    if is_new or added:
        summary.imported += 1
    else:
        summary.unchanged += 1
    if transcript.title:
        where = f"{where} ({transcript.title[:60]!r})"
    return [Note(note.what, ", ".join(filter(None, (where, note.where)))) for note in transcript.notes]


@connections.with_db_connection
def _import(owner_id: Any, transcript: Transcript) -> tuple[bool, int]:
    """Whether it made a workflow without messages, and how many messages it added."""
    same_id = Workflow.objects.filter(owner=owner_id, thread_id=transcript.thread_id)
    is_new = not transcript.lines and not same_id.exists()
    return is_new, import_transcript(owner_id, transcript)[1]
