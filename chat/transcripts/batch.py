"""Importing one thing that was found in a file, and counting the outcome."""

from typing import Any, NamedTuple

from chat.transcripts.files import Found
from chat.transcripts.importer import import_transcript
from chat.transcripts.summary import Summary
from chat.transcripts.transcript import Note, Transcript
from threadfold.errors import ThreadfoldError, Unavailable
from workflows.db import connections
from workflows.models import Workflow


class Outcome(NamedTuple):
    notes: list[Note]
    failure: str | None = None
    workflow: Workflow | None = None
    is_new: bool = False


def import_found(owner_id: Any, found: Found, summary: Summary) -> Outcome:
    where, what = found
    if isinstance(what, Transcript):
        outcome = _store(owner_id, what, where, summary)
    elif isinstance(what, Note):
        outcome = Outcome([Note(what.what, where)])
    else:
        outcome = Outcome([], f"{where}: {what}")
    if outcome.failure:
        summary.fail(outcome.failure)
    for note in outcome.notes:
        summary.note(note, outcome.workflow.pk if outcome.workflow else None)
    return outcome


def _store(owner_id: Any, transcript: Transcript, where: str, summary: Summary) -> Outcome:
    try:
        workflow, added = connections.with_db_connection(import_transcript)(owner_id, transcript)
    except Unavailable:  # every other conversation would fail too
        raise
    except ThreadfoldError as error:
        return Outcome([], f"{where}: {error}")
    summary.messages += added.messages
    if added.conversation or added.messages:
        summary.imported += 1
    else:
        summary.unchanged += 1
    notes = [Note(note.what, ", ".join(filter(None, (where, note.where)))) for note in transcript.notes]
    return Outcome(notes, workflow=workflow, is_new=added.conversation)
